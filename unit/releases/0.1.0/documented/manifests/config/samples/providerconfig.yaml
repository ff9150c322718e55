# The mock provider of config/mockprovider.
apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
spec:
  endpoint: http://vmoperator-mockprovider.vmoperator-system.svc:8080
