apiVersion: compute.example.com/v1
kind: VirtualMachineSnapshotSchedule
metadata:
  name: yearly
status:
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True", reason: InvalidSpec}
