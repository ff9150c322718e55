# The user data does not exist yet.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      sh ../provider.sh 'networks: {backend: net-7}' 'profiles: {spot: {tier: spot}}'
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  image: debian-12
  cpu: 2
  memory: 4Gi
  zone: node-2
  profile: spot
  disk: 20G
  dataDisks: [{name: data, size: 10Gi}]
  networks: [{name: backend, address: 192.0.2.10/24}]
  sshAuthorizedKeys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA me@host]
  userDataSecretRef: {name: init}
  resizePolicy: WhenStopped
