# What the controller may do as itself. It may write no kind that a window guards.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: maint-webhook
  namespace: maint-system
  labels: {app.kubernetes.io/name: maint-webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: maint-webhook
  labels: {app.kubernetes.io/name: maint-webhook}
rules:
  - apiGroups: [kubemaint.dev]
    resources: [maintenancewindows, namespacedmaintenancewindows]
    verbs: [get, list, watch]
  - apiGroups: [kubemaint.dev]
    resources: [maintenancehistories]
    verbs: [get, list, create, update]
  - apiGroups: [kubemaint.dev]
    resources: [maintenanceruns, maintenancerecords]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [kubemaint.dev]
    resources: [maintenanceoverrides]
    verbs: [list, watch, delete]
  - apiGroups: [kubemaint.dev]
    resources:
      - maintenancewindows/status
      - namespacedmaintenancewindows/status
      - maintenanceruns/status
      - maintenanceoverrides/status
    verbs: [update]
  # A denial offers only the commands that its reader may run.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # A run's author must still exist, and an eviction is judged by its pod's node.
  - apiGroups: [""]
    resources: [serviceaccounts, pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The address of our Service owns the webhook configuration and the APIService.
  - apiGroups: [networking.k8s.io]
    resources: [ipaddresses]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [maint-webhook]
    verbs: [list, watch]
  # No create: a configuration that was uninstalled stays gone. Some clusters ask for delete before they let
  # anybody set an owner.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [maint-webhook]
    verbs: [list, watch, update, delete]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1.admission.kubemaint.dev]
    verbs: [list, watch, update, delete]
  # In kube-system, it says which certificate the API server's front proxy shows.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: maint-webhook
  labels: {app.kubernetes.io/name: maint-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: maint-webhook}
subjects:
  - {kind: ServiceAccount, name: maint-webhook, namespace: maint-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: maint-webhook
  namespace: maint-system
  labels: {app.kubernetes.io/name: maint-webhook}
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [maint-webhook]
    verbs: [get]
  # Windows name the Secrets of their gates and receivers.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [maint-webhook-tls, maint-webhook-seal, maint-webhook-outbox]
    verbs: [list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [maint-webhook]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [maint-webhook-replicas]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: maint-webhook
  namespace: maint-system
  labels: {app.kubernetes.io/name: maint-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: maint-webhook}
subjects:
  - {kind: ServiceAccount, name: maint-webhook, namespace: maint-system}

---
# Service accounts share a low priority by default. Every guarded change in the cluster waits for these requests.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: maint-webhook
  labels: {app.kubernetes.io/name: maint-webhook}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 950
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {name: maint-webhook, namespace: maint-system}}]
      resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
      nonResourceRules: [{verbs: ["*"], nonResourceURLs: ["*"]}]

