# A Helm upgrade as a release of one hook: `kubectl maint apply -f helm-upgrade.yaml -n shop` runs it at the opening.
# Every object here has the annotation, so the Job runs each time that the file is sent.
# The image is any that has Helm as its entry point.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: helm-upgrade
  annotations: {kubemaint.dev/hook: before}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: helm-upgrade
  annotations: {kubemaint.dev/hook: before}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: helm-upgrade}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: helm-upgrade
  annotations: {kubemaint.dev/hook: before}
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: helm-upgrade
      restartPolicy: Never
      containers:
        - name: helm
          image: registry.example.com/helm:3
          # The upgrade and its rollback must both fit into the window's runTimeout. Helm 4 calls --atomic
          # --rollback-on-failure.
          args: [upgrade, shop, oci://registry.example.com/charts/shop, --version=2.0.0, --atomic, --timeout=4m]
