{{- if .Values.userRoles.install }}
{{ .Files.Get "generated/user-roles.yaml" }}
{{- end }}
