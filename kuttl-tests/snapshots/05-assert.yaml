apiVersion: compute.example.com/v1
kind: VirtualMachineSnapshot
metadata:
  name: before
status:
  phase: Lost
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True", reason: SnapshotLost}
