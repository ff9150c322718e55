apiVersion: v1
kind: Secret
metadata:
  name: web-connection
  labels:
    compute.example.com/secret: connection
  ownerReferences:
    - {kind: VirtualMachine, name: web, controller: true}
data:
  port: MjIyMg== # 2222
---
apiVersion: v1
kind: Service
metadata:
  name: web-vm
  ownerReferences:
    - {kind: VirtualMachine, name: web, controller: true}
spec:
  clusterIP: None
  ports:
    - {name: ssh, port: 2222}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-vm-ipv4
  labels:
    kubernetes.io/service-name: web-vm
  ownerReferences:
    - {kind: VirtualMachine, name: web, controller: true}
addressType: IPv4
ports:
  - {name: ssh, port: 2222}
endpoints:
  - conditions: {ready: true}
