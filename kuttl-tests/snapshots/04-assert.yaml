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
kind: VirtualMachineRestore
metadata:
  name: another
status:
  phase: Pending
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True", reason: NotManaged}
