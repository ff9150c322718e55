apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  providerRef: lab
  image: debian-12
  cpu: 2
  memory: 4Gi
  disk: 20Gi
  dataDisks:
  - name: data
    size: 100Gi
  networks:
  - name: backend
    address: 192.0.2.10/24
    gateway: 192.0.2.1
  userDataSecretRef:
    name: web-init
  ports:
  - name: ssh
    port: 22
  - name: https
    port: 443
  tags:
    team: storefront
---
apiVersion: v1
kind: Secret
metadata:
  name: web-init
  labels:
    compute.example.com/secret: user-data
stringData:
  user-data: '#cloud-config

    packages: [nginx]

    '
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: legacy
spec:
  adopt:
    id: vm-0123
  management: Observe
  cpu: 4
  memory: 8Gi
