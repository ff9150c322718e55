apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      id=$(kubectl -n "$NAMESPACE" get xvm old -o jsonpath='{.status.id}')
      kubectl -n "$NAMESPACE" create configmap machine --from-literal=id="$id"
      kubectl -n "$NAMESPACE" delete xvm old --wait=false
