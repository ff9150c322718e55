apiVersion: v1
kind: Namespace
metadata:
  name: vmoperator-system
  labels:
    app.kubernetes.io/name: vmoperator
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
