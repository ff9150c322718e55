# A transient error is tried again, and so is Reconciling and not Stalled.
apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: down
spec:
  endpoint: http://127.0.0.1:1
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: db
spec:
  image: debian-12
  cpu: 2
  memory: 4Gi
  providerRef: down
