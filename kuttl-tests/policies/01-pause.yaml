apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: old
spec:
  management: Paused
  cpu: 4
