# The mock refuses more than 256 CPUs.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: sh ../provider.sh
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  image: debian-12
  cpu: 512
  memory: 4Gi
