# With the component replay-as: lets the controller act as the service account deployer in the namespace ci.
# For a user, add a rule to the ClusterRole maint-webhook-impersonate, with resources [users] and their name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: maint-webhook-impersonate
  namespace: ci
  labels: {app.kubernetes.io/name: maint-webhook}
rules:
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [deployer], verbs: [impersonate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: maint-webhook-impersonate
  namespace: ci
  labels: {app.kubernetes.io/name: maint-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: maint-webhook-impersonate}
subjects:
  - {kind: ServiceAccount, name: maint-webhook, namespace: maint-system}
