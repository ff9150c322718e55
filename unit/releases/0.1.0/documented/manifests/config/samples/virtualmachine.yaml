apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  image: debian-12
  cpu: 2
  memory: 4Gi
  # The Service web-vm gets these ports, and the Secret web-connection the one named ssh.
  ports:
    - {name: ssh, port: 22}
    - {name: https, port: 443}
  tags:
    team: storefront
