apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
---
apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
