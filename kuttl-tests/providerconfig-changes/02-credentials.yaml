# The Secret wakes the object, which nobody has edited.
apiVersion: v1
kind: Secret
metadata:
  name: creds
  labels:
    compute.example.com/secret: credentials
stringData:
  token: anything
