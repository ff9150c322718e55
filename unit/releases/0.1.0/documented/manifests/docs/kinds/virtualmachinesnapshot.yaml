apiVersion: compute.example.com/v1
kind: VirtualMachineSnapshot
metadata:
  name: before-upgrade
spec:
  virtualMachineRef: web
