apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  phase: Stopped
  observedGeneration: 3
  conditions:
    - {type: Ready, status: "True", reason: Stopped}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
