{{- /* The defaults are repeated here for `helm upgrade --reuse-values` from a release that had no such values. */ -}}
{{- define "maint.port" }}{{ .Values.port | default 8443 | int }}{{ end }}
{{- define "maint.adminPort" }}{{ .Values.adminPort | default 8080 | int }}{{ end }}
