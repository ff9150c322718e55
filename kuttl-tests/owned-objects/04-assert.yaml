apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: db
status:
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True", reason: NameConflict}
---
apiVersion: v1
kind: Secret
metadata:
  name: db-connection
data:
  password: a2VlcA== # keep
