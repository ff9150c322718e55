apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      kubectl -n "$NAMESPACE" get xvm db -o wide | grep 'machines: used 1, asked 1, allowed 1'
      kubectl wait vmcpc kuttl --for 'jsonpath={.status.usage[0].memory}=4Gi'
      kubectl -n "$NAMESPACE" delete xvm web
