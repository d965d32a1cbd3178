{{- $live := lookup "v1" "ConfigMap" .Release.Namespace "settings" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  size: "{{ .Values.size }}"
  firstRevision: "{{ dig "data" "firstRevision" .Release.Revision $live }}"
---
apiVersion: v1
kind: Secret
metadata: {name: token}
data: {password: {{ .Values.password | b64enc }}}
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
      terminationGracePeriodSeconds: 0
      containers:
        - {name: app, image: "{{ .Values.image }}", imagePullPolicy: Never}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: app
          image: sleeper:1
          imagePullPolicy: Never
          command: [/busybox, echo, "revision {{ .Release.Revision }}"]
