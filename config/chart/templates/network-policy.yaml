{{- /* config/manager gives the reasons for these settings. A test holds the two in step. */}}
{{- if (.Values.networkPolicy).install }}
{{- $policy := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "vmoperator.managerName" "" }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "vmoperator.managerLabels" "" | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "vmoperator.managerLabels" "" | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    - ports:
        - port: 8081
      {{- with $policy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports:
        - port: 9443
      {{- with $policy.webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- with $policy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
