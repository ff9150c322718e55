apiVersion: v1
kind: Service
metadata:
  name: vmoperator-mockprovider
  namespace: vmoperator-system
  labels:
    app.kubernetes.io/name: vmoperator-mockprovider
spec:
  selector:
    app.kubernetes.io/name: vmoperator-mockprovider
  ports:
    - name: http
      port: 8080
      targetPort: http
