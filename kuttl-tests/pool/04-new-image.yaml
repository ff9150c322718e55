apiVersion: compute.example.com/v1
kind: VirtualMachinePool
metadata:
  name: web
spec:
  template:
    spec:
      image: debian-13
