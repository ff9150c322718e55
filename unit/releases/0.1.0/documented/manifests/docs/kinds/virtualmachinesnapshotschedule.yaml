apiVersion: compute.example.com/v1
kind: VirtualMachineSnapshotSchedule
metadata:
  name: nightly
spec:
  virtualMachineRef: web
  schedule: 0 3 * * *
  timeZone: Europe/Berlin
  keep: 7
