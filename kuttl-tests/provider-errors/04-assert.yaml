apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: down
status:
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "True", reason: ProviderUnreachable}
    - {type: Stalled, status: "False"}
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: db
status:
  phase: Pending
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "True", reason: ProviderUnreachable}
    - {type: Stalled, status: "False"}
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  phase: Running
  observedGeneration: 4
  conditions:
    - {type: Ready, status: "True", reason: Running}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
