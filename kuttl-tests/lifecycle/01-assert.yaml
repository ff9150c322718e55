apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
  finalizers:
    - compute.example.com/vm-cleanup
spec:
  providerRef: default
  powerState: Running
status:
  phase: Running
  observedGeneration: 1
  addresses:
    - type: InternalIP
  conditions:
    - {type: Ready, status: "True", reason: Running}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
---
apiVersion: v1
kind: Secret
metadata:
  name: web-connection
---
apiVersion: v1
kind: Service
metadata:
  name: web-vm
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-vm-ipv4
endpoints:
  - conditions: {ready: true}
