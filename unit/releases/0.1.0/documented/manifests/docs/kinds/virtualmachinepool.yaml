apiVersion: compute.example.com/v1
kind: VirtualMachinePool
metadata:
  name: web
spec:
  replicas: 3
  maxUnavailable: 1
  minReadySeconds: 30
  template:
    metadata:
      labels:
        app: web
    spec:
      image: debian-12
      cpu: 2
      memory: 4Gi
      ports:
      - name: http
        port: 80
