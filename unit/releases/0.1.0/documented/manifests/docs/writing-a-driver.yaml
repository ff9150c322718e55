apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
spec:
  type: toy
  settings:
    site: playground
