# With the disks the mock brings back the two CPUs, so the operator has to resize again.
apiVersion: compute.example.com/v1
kind: VirtualMachineRestore
metadata:
  name: undo
spec:
  snapshotRef: before
