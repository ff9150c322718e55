apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  phase: Failed
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True", reason: ProviderRejected}
---
apiVersion: v1
kind: Event
type: Warning
reason: ProviderRejected
involvedObject: {kind: VirtualMachine, name: web}
