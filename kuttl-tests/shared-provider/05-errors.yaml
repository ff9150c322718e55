apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: db
