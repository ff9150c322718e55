apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: db
spec:
  image: debian-12
  cpu: 2
  memory: 4Gi
