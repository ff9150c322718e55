apiVersion: compute.example.com/v1
kind: VirtualMachinePool
metadata:
  name: web
status:
  replicas: 3
  readyReplicas: 3
  updatedReplicas: 3
  conditions:
    - {type: Ready, status: "True", reason: MembersReady}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
---
apiVersion: v1
kind: Service
metadata:
  name: web-pool
