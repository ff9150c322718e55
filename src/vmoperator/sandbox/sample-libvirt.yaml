apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  image: $image
  cpu: 1
  memory: 256Mi
  sshAuthorizedKeys:
    - $key
  ports:
    - {name: ssh, port: 22}
