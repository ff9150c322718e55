apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      kubectl -n "$NAMESPACE" patch secret web-connection --type merge -p '{"data": {"port": "MQ=="}}'
      kubectl -n "$NAMESPACE" patch service web-vm --type merge -p '{"spec": {"ports": [{"port": 1}]}}'
      kubectl -n "$NAMESPACE" patch endpointslice web-vm-ipv4 --type merge -p '{"endpoints": []}'
