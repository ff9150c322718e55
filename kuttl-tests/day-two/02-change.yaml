# The disks grow at once. The rest needs a restart, which resizePolicy does not allow.
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  cpu: 4
  disk: 30Gi
  dataDisks: [{name: data, size: 20Gi}, {name: logs, size: 1Gi}]
  networks: [{name: backend, address: 192.0.2.11/24}]
