# The mock provider of config/mockprovider, for the namespaces default and team-a.
apiVersion: compute.example.com/v1
kind: ClusterProviderConfig
metadata:
  name: shared
spec:
  endpoint: http://vmoperator-mockprovider.vmoperator-system.svc:8080
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: [default, team-a]}
  images: {debian-12: debian-12}
  quota: {machines: 3, cpu: 8, memory: 16Gi}
