{{- /* Refuses what would install cleanly and then not work. */ -}}
{{- if ne .Release.Namespace "maint-system" }}
  {{- fail (printf "this chart works only in the namespace maint-system, not in %s: add --namespace maint-system" .Release.Namespace) }}
{{- end }}
{{- if and .Values.tls.certManager .Values.tls.secretName }}
  {{- fail "set tls.certManager or tls.secretName, not both" }}
{{- end }}
{{- if has .Values.tls.secretName (list "maint-webhook-tls" "maint-webhook-seal") }}
  {{- fail (printf "the webhook writes the Secret %s itself: give tls.secretName another name" .Values.tls.secretName) }}
{{- end }}
{{- if and .Values.clientCertificate.names (not .Values.clientCertificate.caConfigMap) }}
  {{- fail "clientCertificate.names needs clientCertificate.caConfigMap" }}
{{- end }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.apiServer) }}
  {{- fail "networkPolicy.enabled needs networkPolicy.apiServer: where the API server's calls come from" }}
{{- end }}
{{- if and .Values.networkPolicy.enabled .Values.hostNetwork }}
  {{- fail "a NetworkPolicy does not protect pods with hostNetwork: set one or the other" }}
{{- end }}
{{- if eq (include "maint.port" .) (include "maint.adminPort" .) }}
  {{- fail "port and adminPort must differ" }}
{{- end }}
