apiVersion: v1
kind: ServiceAccount
metadata:
  name: vmoperator-controller-manager
  namespace: vmoperator-system
  labels:
    app.kubernetes.io/name: vmoperator
