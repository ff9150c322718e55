# What a release's samples are made from. Give every kind, and every field that is stored, a use.
apiVersion: v1
kind: Secret
metadata:
  name: credentials
  namespace: samples
  labels: {compute.example.com/secret: credentials}
data: {token: c2FtcGxl}
---
apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata: {name: default, namespace: samples}
spec:
  endpoint: https://vms.example.com
  credentialsSecretRef: {name: credentials}
  images: {debian-12: image-0001}
  rateLimit: {qps: 100, burst: 200}
  pollInterval: 100ms
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata: {name: web, namespace: samples}
spec:
  image: debian-12
  cpu: 2
  memory: 4Gi
  ports: [{name: ssh, port: 2222}, {name: dns, port: 53, protocol: UDP}]
  tags: {team: web}
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: 1.stopped-machine-with-a-name-that-no-service-may-have-and-so-is-shortened
  namespace: samples
spec: {image: alpine, cpu: 1, memory: 500M, powerState: Stopped}
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata: {name: refused, namespace: samples}
spec: {image: debian-12, cpu: 1024, memory: 1Gi}
