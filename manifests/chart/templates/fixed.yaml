{{- /* Objects that values can only leave out. files/ links to the manifests, so that there is one copy of each. */ -}}
{{- $files := list "base/policy.yaml" "base/rbac.yaml" "base/roles.yaml" "base/webhook.yaml" }}
{{- if not (or .Values.denyOnly .Values.replayAs) }}
  {{- $files = append $files "impersonation.yaml" }}
{{- end }}
{{- if .Values.tls.certManager }}
  {{- $files = append $files "certificates.yaml" }}
{{- end }}
{{- range $files }}
---
{{ $.Files.Get (print "files/" .) | required (printf "files/%s is missing: the checkout must keep symbolic links" .) }}
{{- end }}
