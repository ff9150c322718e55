apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  phase: Running
  observedGeneration: 3
  conditions:
    - {type: Ready, status: "True", reason: Running}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-vm-ipv4
endpoints:
  - conditions: {ready: true}
