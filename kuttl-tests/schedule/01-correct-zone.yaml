apiVersion: compute.example.com/v1
kind: VirtualMachineSnapshotSchedule
metadata:
  name: yearly
spec:
  timeZone: Asia/Tokyo
