{{- /* The quota, the Service, the disruption budget and the Deployment of the manifests, with the values set on the last. */ -}}
{{- $values := .Values }}
{{- $image := printf "%s:%v" $values.image.repository ($values.image.tag | default .Chart.AppVersion) }}
{{- if kindIs "float64" $values.image.tag }}
  {{- $image = printf "%s:%d" $values.image.repository (int64 $values.image.tag) }}
{{- end }}
{{- with $values.image.digest }}
  {{- $image = printf "%s@%s" $values.image.repository . }}
{{- end }}

{{- $args := list }}
{{- $volumes := list }}
{{- $mounts := list }}
{{- if $values.denyOnly }}
  {{- $args = append $args "--deny-only" }}
{{- end }}
{{- with $values.helmImage }}
  {{- $args = append $args (printf "--helm-image=%s" .) }}
{{- end }}
{{- with $values.clusterName }}
  {{- $args = append $args (printf "--cluster-name=%s" .) }}
{{- end }}
{{- if ne (int ($values.historyDays | default 7)) 7 }}
  {{- $args = append $args (printf "--history-days=%d" (int $values.historyDays)) }}
{{- end }}
{{- with $values.tls.certManager | default false | ternary "maint-webhook-serving" $values.tls.secretName }}
  {{- $args = append $args "--tls-dir=/etc/maint/tls" }}
  {{- $volumes = append $volumes (dict "name" "tls" "secret" (dict "secretName" .)) }}
  {{- $mounts = append $mounts (dict "name" "tls" "mountPath" "/etc/maint/tls" "readOnly" true) }}
{{- end }}
{{- with $values.clientCertificate.caConfigMap }}
  {{- $args = append $args "--client-ca=/etc/maint/client-ca/ca.crt" }}
  {{- $volumes = append $volumes (dict "name" "client-ca" "configMap" (dict "name" .)) }}
  {{- $mounts = append $mounts (dict "name" "client-ca" "mountPath" "/etc/maint/client-ca" "readOnly" true) }}
{{- end }}
{{- range $values.clientCertificate.names }}
  {{- $args = append $args (print "--client-name=" .) }}
{{- end }}
{{- $port := include "maint.port" . | int }}
{{- $adminPort := include "maint.adminPort" . | int }}
{{- if ne $port 8443 }}
  {{- $args = append $args (printf "--listen=[::]:%d" $port) }}
{{- end }}
{{- if ne $adminPort 8080 }}
  {{- $args = append $args (printf "--admin-listen=[::]:%d" $adminPort) }}
{{- end }}
{{- range $values.extraArgs }}
  {{- $args = append $args . }}
{{- end }}

{{- range regexSplit "(?m)^---$" (.Files.Get "files/base/deployment.yaml") -1 }}
  {{- $object := fromYaml . }}
  {{- if eq $object.kind "Deployment" }}
    {{- $_ := set $object.spec "replicas" $values.replicas }}
    {{- $template := $object.spec.template }}
    {{- $container := first $template.spec.containers }}
    {{- $_ := set $container "args" $args }}
    {{- $_ := set (index $container.ports 0) "containerPort" $port }}
    {{- $_ := set (index $container.ports 1) "containerPort" $adminPort }}
    {{- if $values.hostNetwork }}
      {{- include "maint.set" (list $template.spec (dict "hostNetwork" true "dnsPolicy" "ClusterFirstWithHostNet")) }}
      {{- /* Two replicas cannot share a node, so an upgrade must not wait for room for one more. */}}
      {{- $_ := set $object.spec.strategy "rollingUpdate" (dict "maxUnavailable" 1 "maxSurge" 0) }}
    {{- end }}
    {{- $annotations := deepCopy ($values.podAnnotations | default dict) }}
    {{- with $values.replayAs }}
      {{- $_ := set $annotations "kubemaint.dev/replay-as" (toJson .) }}
    {{- end }}
    {{- include "maint.set" (list $template.metadata (dict "annotations" $annotations)) }}
    {{- include "maint.set" (list $template.spec (dict
      "affinity" $values.affinity
      "imagePullSecrets" $values.imagePullSecrets
      "nodeSelector" $values.nodeSelector
      "priorityClassName" $values.priorityClassName
      "tolerations" $values.tolerations
      "volumes" $volumes)) }}
    {{- include "maint.set" (list $container (dict
      "env" $values.extraEnv
      "image" $image
      "imagePullPolicy" $values.image.pullPolicy
      "resources" $values.resources
      "volumeMounts" $mounts)) }}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}
