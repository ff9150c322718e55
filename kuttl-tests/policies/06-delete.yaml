apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      kubectl -n "$NAMESPACE" patch xvm web --type=merge -p '{"spec": {"deletionProtection": false}}'
      kubectl -n "$NAMESPACE" delete xvm web --ignore-not-found --wait=false
