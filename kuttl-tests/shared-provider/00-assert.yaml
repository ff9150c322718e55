apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  phase: Pending
  conditions:
    - {type: Ready, status: "False", reason: NamespaceNotAllowed}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True"}
