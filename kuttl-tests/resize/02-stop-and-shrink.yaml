# A machine that is declared Stopped stays so.
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  cpu: 1
  powerState: Stopped
