apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: kubectl -n "$NAMESPACE" scale xvmpool/web --replicas=2
