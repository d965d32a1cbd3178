# Imports a published calendar into the window `default` every hour. The Secret `calendar` has its address as `url`.
# The image is yours to make: kubectl-maint from a Linux release archive, a shell and curl.
# Outlook is reported to refuse a user agent that is no browser's.
# The account may edit every window, so put it in a namespace where few may create pods.
apiVersion: v1
kind: ServiceAccount
metadata: {name: calendar, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: maint-calendar}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: maint-window-manager}
subjects: [{kind: ServiceAccount, name: calendar, namespace: default}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: calendar, namespace: default}
spec:
  schedule: "@hourly"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: calendar
          restartPolicy: Never
          containers:
            - name: import
              image: registry.example.com/kubectl-maint:0.1.0
              command: [sh, -c, 'curl -fsSL -A Mozilla/5.0 "$URL" | kubectl-maint freeze default --import - --name changes']
              env:
                - {name: URL, valueFrom: {secretKeyRef: {name: calendar, key: url}}}
