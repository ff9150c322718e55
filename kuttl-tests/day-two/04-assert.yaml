apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  addresses: [{address: 192.0.2.11}]
  conditions:
    - {type: Ready, status: "True", reason: Running}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
