# The year begins nine hours earlier there.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      kubectl -n "$NAMESPACE" get xvmschedule yearly -o jsonpath='{.status.nextScheduleTime}' |
        grep -e '-12-31T15:00:00Z$'
