# A machine that holds data. The other files here take snapshots of it, and restore one.
apiVersion: v1
kind: Secret
metadata:
  name: db-init
  labels:
    # Without this label the operator does not read it.
    compute.example.com/secret: user-data
stringData:
  user-data: |
    #cloud-config
    packages: [postgresql]
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: db
spec:
  image: debian-12
  cpu: 4
  memory: 8Gi
  # Disks can grow, and never shrink.
  disk: 20Gi
  dataDisks:
    - {name: data, size: 100Gi}
  networks:
    - {name: backend, address: 192.0.2.10/24, gateway: 192.0.2.1}
  userDataSecretRef: {name: db-init}
  ports:
    - {name: ssh, port: 22}
    - {name: postgres, port: 5432}
  # A change that needs a restart waits in status.pendingChanges until the machine is stopped.
  resizePolicy: WhenStopped
  # Set this to false before you delete the object.
  deletionProtection: true
