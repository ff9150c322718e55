# For the Prometheus Operator. It scrapes every replica as the job "vmoperator".
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: vmoperator
  namespace: vmoperator-system
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: vmoperator
      app.kubernetes.io/component: manager
  podMetricsEndpoints:
    - port: http
