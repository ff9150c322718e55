{{- if .Values.admissionPolicy.install }}
{{ .Files.Get "generated/admission-policy.yaml" }}
{{- end }}
