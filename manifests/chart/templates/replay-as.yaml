{{- /* The objects of impersonation.yaml, for only the users and service accounts in replayAs. */ -}}
{{- if and .Values.replayAs (not .Values.denyOnly) }}
{{- $shipped := regexSplit "(?m)^---$" (.Files.Get "files/impersonation.yaml") -1 }}
{{- $role := index $shipped 0 | fromYaml }}
{{- $binding := index $shipped 1 | fromYaml }}
{{- $users := list }}
{{- $accounts := dict }}
{{- range .Values.replayAs }}
  {{- $words := splitList ":" . }}
  {{- if not (hasPrefix "system:serviceaccount" .) }}
    {{- $users = append $users . }}
  {{- else if ne (len $words) 4 }}
    {{- fail (printf "replayAs: %s is not system:serviceaccount:NAMESPACE:NAME" .) }}
  {{- else }}
    {{- $_ := set $accounts (index $words 2) (append (get $accounts (index $words 2) | default list) (index $words 3)) }}
  {{- end }}
{{- end }}
{{- $verbs := list "impersonate" }}
{{- $rules := list (dict "apiGroups" (list "authentication.k8s.io") "resources" (list "userextras/kubemaint.dev/run") "verbs" $verbs) }}
{{- with $users }}
  {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "users") "resourceNames" . "verbs" $verbs) }}
{{- end }}
---
{{ toYaml (set (deepCopy $role) "rules" $rules) }}
---
{{ toYaml $binding }}
{{- range $namespace, $names := $accounts }}
  {{- $rule := dict "apiGroups" (list "") "resources" (list "serviceaccounts") "resourceNames" $names "verbs" $verbs }}
  {{- $place := dict "namespace" $namespace }}
---
{{ toYaml (mergeOverwrite (deepCopy $role) (dict "kind" "Role" "metadata" $place "rules" (list $rule))) }}
---
{{ toYaml (mergeOverwrite (deepCopy $binding) (dict "kind" "RoleBinding" "metadata" $place "roleRef" (dict "kind" "Role"))) }}
{{- end }}
{{- end }}
