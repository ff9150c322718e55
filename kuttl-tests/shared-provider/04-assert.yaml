apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: db
status:
  phase: Running
  conditions:
    - {type: Ready, status: "False", reason: NamespaceNotAllowed}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True"}
