# An object may be applied before its ProviderConfig.
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  image: stable
  cpu: 2
  memory: 4Gi
