apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      kubectl patch vmcpc kuttl --type merge --patch \
        "spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NAMESPACE}}}"
