apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: lab
spec:
  endpoint: https://vms.example.com:8443
  credentialsSecretRef:
    name: lab-credentials
  images:
    debian-12: img-0abc
  networks:
    backend: net-0def
  profiles:
    cheap:
      spot: true
  rateLimit:
    qps: 10
    burst: 20
---
apiVersion: v1
kind: Secret
metadata:
  name: lab-credentials
  labels:
    compute.example.com/secret: credentials
stringData:
  token: replace-me
