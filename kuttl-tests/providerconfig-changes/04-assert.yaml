apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
status:
  observedGeneration: 3
  conditions:
    - {type: Ready, status: "True", reason: Reachable}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  phase: Running
  observedGeneration: 1
  conditions:
    - {type: Ready, status: "True", reason: Running}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
