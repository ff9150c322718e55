{{- /* Not in crds/, which Helm never upgrades. An annotation on each keeps it at uninstall. */}}
{{- if .Values.crds.install }}
{{ .Files.Get "generated/crds.yaml" }}
{{- end }}
