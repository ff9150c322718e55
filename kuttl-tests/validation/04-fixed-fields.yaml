apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      sh refused.sh VirtualMachine '{image: debian-13, cpu: 2, memory: 4Gi}' \
        'spec.image' 'cannot change'
  - script: |
      sh refused.sh VirtualMachine '{image: debian-12, cpu: 2, memory: 4Gi, providerRef: other}' \
        'spec.providerRef' 'cannot change'
