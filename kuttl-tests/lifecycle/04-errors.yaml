apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
---
apiVersion: v1
kind: Secret
metadata:
  name: web-connection
---
apiVersion: v1
kind: Service
metadata:
  name: web-vm
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-vm-ipv4
