apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
status:
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True", reason: CredentialsNotFound}
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True", reason: CredentialsNotFound}
