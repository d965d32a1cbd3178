apiVersion: v1
kind: ConfigMap
metadata: {name: web, namespace: {{ .Values.namespace | default .Release.Namespace }}}
data: {tag: "{{ .Values.tag }}"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: {{ .Values.namespace | default .Release.Namespace }}}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: app, image: "nginx:{{ .Values.tag }}"}
