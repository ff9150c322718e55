# The admission policy refuses this. Where that is not installed, the operator holds it.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      if said=$(kubectl -n "$NAMESPACE" delete xvm web --wait=false 2>&1); then
        kubectl -n "$NAMESPACE" wait xvm/web --timeout=10m \
          --for=jsonpath='{.status.conditions[0].reason}'=DeletionProtected
      else
        echo "$said" | grep 'spec.deletionProtection is true'
      fi
