# Deleting a schedule leaves the snapshots that it took.
apiVersion: compute.example.com/v1
kind: VirtualMachineSnapshotSchedule
metadata:
  name: db-nightly
spec:
  virtualMachineRef: db
  schedule: 0 3 * * *
  timeZone: Europe/Berlin
  keep: 7
