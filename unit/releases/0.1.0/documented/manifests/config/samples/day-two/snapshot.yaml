# It is kept at the provider and goes with its machine, so it is no backup.
apiVersion: compute.example.com/v1
kind: VirtualMachineSnapshot
metadata:
  name: db-before-upgrade
spec:
  virtualMachineRef: db
