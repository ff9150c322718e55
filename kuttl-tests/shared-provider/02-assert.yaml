apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: db
status:
  phase: Pending
  conditions:
    - {type: Ready, status: "False", reason: QuotaExceeded}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True"}
