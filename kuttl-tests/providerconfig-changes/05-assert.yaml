apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
  deletionGracePeriodSeconds: 0
  finalizers:
    - compute.example.com/in-use
