# Declared Stopped and stopped is Ready, but takes no traffic.
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  powerState: Stopped
