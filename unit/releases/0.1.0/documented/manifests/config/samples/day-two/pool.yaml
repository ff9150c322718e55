apiVersion: compute.example.com/v1
kind: VirtualMachinePool
metadata:
  name: workers
spec:
  replicas: 3
  maxUnavailable: 1
  template:
    metadata:
      labels:
        app: worker
    spec:
      image: debian-12
      cpu: 2
      memory: 4Gi
      ports:
        - {name: http, port: 80}
