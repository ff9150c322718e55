# A machine that was stopped for a refused resize is started again.
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  cpu: 512
