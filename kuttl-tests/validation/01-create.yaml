# With no ProviderConfig there is no machine yet.
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  image: debain-12
  cpu: 2
  memory: 4Gi
