# A snapshot goes with its machine, and its object says so.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      kubectl -n "$NAMESPACE" delete xvmrestore another
      kubectl -n "$NAMESPACE" patch xvm web --type=merge -p '{"spec": {"management": "Full"}}'
      kubectl -n "$NAMESPACE" delete xvm web --wait=false
