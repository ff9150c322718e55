apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-vm-ipv4
endpoints:
  - conditions: {ready: true}
