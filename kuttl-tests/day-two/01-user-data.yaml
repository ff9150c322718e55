apiVersion: v1
kind: Secret
metadata:
  name: init
  labels:
    compute.example.com/secret: user-data
stringData:
  user-data: |
    #cloud-config
    packages: [nginx]
