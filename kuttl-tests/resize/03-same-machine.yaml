apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      id=$(kubectl -n "$NAMESPACE" get configmap first-machine -o jsonpath='{.data.id}')
      kubectl -n "$NAMESPACE" wait xvm/web --for=jsonpath='{.status.id}'="$id" --timeout=0
