apiVersion: compute.example.com/v1
kind: VirtualMachineRestore
metadata:
  name: undo
spec:
  snapshotRef: before
---
apiVersion: compute.example.com/v1
kind: VirtualMachineRestore
metadata:
  name: another
spec:
  snapshotRef: before
