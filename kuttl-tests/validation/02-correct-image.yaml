# So the image can still be corrected.
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  image: debian-12
