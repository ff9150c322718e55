apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: tenant
spec:
  providerKind: ClusterProviderConfig
  providerRef: shared
  image: debian-12
  cpu: 2
  memory: 4Gi
