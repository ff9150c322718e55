apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: kubectl -n "$NAMESPACE" delete --wait=false secret/db-connection
