# Three fields are enough for a machine.
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  image: debian-12
  cpu: 2
  memory: 4Gi
