apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      kubectl patch vmcpc kuttl --type merge --patch 'spec: {namespaceSelector: null}'
      kubectl -n "$NAMESPACE" patch xvm db --type merge --patch 'spec: {cpu: 4}'
