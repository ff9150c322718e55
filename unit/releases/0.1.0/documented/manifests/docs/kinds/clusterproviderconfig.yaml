apiVersion: compute.example.com/v1
kind: ClusterProviderConfig
metadata:
  name: shared
spec:
  endpoint: https://vms.example.com:8443
  credentialsSecretRef:
    name: shared-credentials
  namespaceSelector:
    matchLabels:
      compute.example.com/tenant: 'true'
  quota:
    machines: 10
    cpu: 32
    memory: 64Gi
