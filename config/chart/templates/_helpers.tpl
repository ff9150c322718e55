{{/* The labels of the operator's Pods, which also select them. */}}
{{- define "vmoperator.managerLabels" -}}
app.kubernetes.io/name: vmoperator
app.kubernetes.io/component: manager
{{- end }}

{{/* A role and its binding: a Role if given a namespace, else a ClusterRole. */}}
{{- define "vmoperator.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}-role
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    app.kubernetes.io/name: vmoperator
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}-rolebinding
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    app.kubernetes.io/name: vmoperator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}-role
subjects:
  - kind: ServiceAccount
    name: vmoperator-controller-manager
    namespace: {{ quote .release.Namespace }}
{{- end }}
