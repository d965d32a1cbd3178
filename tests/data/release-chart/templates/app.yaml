apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {tag: "{{ .Values.tag }}"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: app, image: "nginx:{{ .Values.tag }}"}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  clusterIP: None
  selector: {app: web}
{{- if .Values.extra }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: extra}
{{- end }}
{{- if .Values.smokeTest }}
---
# It never starts, so the upgrade lasts until the test fails this pod.
apiVersion: v1
kind: Pod
metadata:
  name: smoke-test
  annotations: {helm.sh/hook: post-upgrade}
spec:
  restartPolicy: Never
  containers: [{name: test, image: broken}]
{{- end }}
{{- if .Values.cleanUp }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: clean-up
  annotations: {helm.sh/hook: pre-delete}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: clean-up, image: busybox}]
{{- end }}
