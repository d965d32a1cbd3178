{{- if lookup "v1" "ConfigMap" .Release.Namespace "broken" }}
{{- fail (printf "cannot use %s or %s" .Values.password (b64enc .Values.password)) }}
{{- end }}
