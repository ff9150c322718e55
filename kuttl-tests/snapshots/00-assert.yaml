apiVersion: compute.example.com/v1
kind: VirtualMachineSnapshot
metadata:
  name: before
status:
  phase: Ready
  conditions:
    - {type: Ready, status: "True", reason: SnapshotReady}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
