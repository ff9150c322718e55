apiVersion: compute.example.com/v1
kind: VirtualMachineRestore
metadata:
  name: undo-upgrade
spec:
  snapshotRef: before-upgrade
