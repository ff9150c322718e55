apiVersion: v1
kind: Secret
metadata:
  name: web-connection
