# Stops the machine and discards all that was written since the snapshot. A name runs once for
# each machine, so applying this again does nothing.
apiVersion: compute.example.com/v1
kind: VirtualMachineRestore
metadata:
  name: db-undo-upgrade
spec:
  snapshotRef: db-before-upgrade
