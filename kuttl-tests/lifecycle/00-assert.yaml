apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
status:
  conditions:
    - {type: Ready, status: "True", reason: Reachable}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
