apiVersion: compute.example.com/v1
kind: VirtualMachineRestore
metadata:
  name: undo
status:
  phase: Succeeded
  conditions:
    - {type: Ready, status: "True", reason: Restored}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
  generation: 2
spec:
  cpu: 4
status:
  conditions:
    - {type: Ready, status: "True", reason: Running}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
