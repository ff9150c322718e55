{{- /* config/manager gives the reasons for these settings. A test holds the two in step. */}}
{{- range $shard, $namespaces := include "vmoperator.shards" . | fromYaml }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "vmoperator.managerName" $shard }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "vmoperator.managerLabels" $shard | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "vmoperator.managerLabels" $shard | nindent 6 }}
{{- end }}
