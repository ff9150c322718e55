# The config waits for the machine, which a namespace without access can still delete.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      kubectl delete vmcpc kuttl --wait=false
      kubectl get vmcpc kuttl -o 'jsonpath={.metadata.finalizers}' | grep in-use
      kubectl -n "$NAMESPACE" delete xvm db
      kubectl delete vmcpc kuttl --ignore-not-found
