{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: maint-webhook
  namespace: maint-system
  labels: {app.kubernetes.io/name: maint-webhook}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: maint-webhook}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ include "maint.port" . }}, protocol: TCP}]
      from: {{ toJson .Values.networkPolicy.apiServer }}
    - ports: [{port: {{ include "maint.adminPort" . }}, protocol: TCP}]
      {{- with .Values.networkPolicy.metrics }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
