# Someone else's Secret is never taken over.
apiVersion: v1
kind: Secret
metadata:
  name: db-connection
data:
  password: a2VlcA== # keep
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: db
spec:
  image: debian-12
  cpu: 2
  memory: 4Gi
