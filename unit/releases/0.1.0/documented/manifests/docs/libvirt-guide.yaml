apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
spec:
  type: libvirt
  endpoint: qemu+ssh://vmoperator@kvm1.example.com/system
  credentialsSecretRef:
    name: kvm1
  images:
    debian-12: debian-12-genericcloud-amd64.qcow2
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  image: debian-12
  cpu: 2
  memory: 2Gi
  disk: 20Gi
  sshAuthorizedKeys:
  - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJl89F5+A4TgG0tAQmk+NjqAOLFq4HBomsKpdp2jgPLl
    sample
  ports:
  - name: ssh
    port: 22
