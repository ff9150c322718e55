apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
status:
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "True", reason: ProviderUnreachable}
    - {type: Stalled, status: "False"}
