apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
spec:
  type: libvirt
  endpoint: qemu+ssh://vmoperator@host.example.com/system
  credentialsSecretRef:
    name: host
  libvirt:
    pool: default
    network: default
  images:
    debian-12: debian-12-genericcloud-amd64.qcow2
  profiles:
    batch:
      cpuShares: 50
