apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      id=$(kubectl -n "$NAMESPACE" get xvm web -o jsonpath='{.status.id}')
      kubectl -n "$NAMESPACE" create configmap first-machine --from-literal=id="$id"
---
apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
spec:
  endpoint: http://127.0.0.1:1
