apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  phase: Running
  disk: 30Gi
  dataDisks: [{name: data, size: 20Gi}, {name: logs, size: 1Gi}]
  addresses: [{address: 192.0.2.10}]
  pendingChanges:
    - {field: cpu, from: "2", to: "4", restart: true}
    - {field: networks, from: net-7 192.0.2.10/24, to: net-7 192.0.2.11/24, restart: true}
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True", reason: WaitingForStop}
