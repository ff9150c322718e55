# The mock resizes only stopped machines, so this is a stop, a resize and a start.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      id=$(kubectl -n "$NAMESPACE" get xvm web -o jsonpath='{.status.id}')
      kubectl -n "$NAMESPACE" create configmap first-machine --from-literal=id="$id"
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  cpu: 4
  memory: 8Gi
