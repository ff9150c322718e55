apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  image: debian-12
  pendingChanges: [{field: cpu, from: "2", to: "4"}]
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True", reason: NotManaged}
