apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  zone: node-2
  disk: 19074Mi
  dataDisks: [{name: data, size: 10Gi}]
  addresses: [{address: 192.0.2.10}]
  conditions:
    - {type: Ready, status: "True", reason: Running}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
