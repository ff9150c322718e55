apiVersion: compute.example.com/v1
kind: VirtualMachineSnapshotSchedule
metadata:
  name: yearly
status:
  keep: 7
  conditions:
    - {type: Ready, status: "True", reason: Scheduled}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
