{{- /* config/manager gives the reasons for these settings. A test holds the two in step. */}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: vmoperator-controller-manager
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "vmoperator.managerLabels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "vmoperator.managerLabels" . | nindent 6 }}
