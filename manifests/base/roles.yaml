# Roles for people. Runs hold literal values from their targets, so `view` does not get them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: maint-viewer
  labels: {app.kubernetes.io/name: maint-webhook}
rules:
  - apiGroups: [kubemaint.dev]
    resources:
      - maintenancewindows
      - namespacedmaintenancewindows
      - maintenanceruns
      - maintenanceoverrides
      - maintenancehistories
      - maintenancerecords
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: maint-canceller
  labels:
    app.kubernetes.io/name: maint-webhook
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [kubemaint.dev]
    resources: [maintenanceruns]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [kubemaint.dev]
    resources: [maintenanceoverrides, maintenancehistories, maintenancerecords]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: maint-overrider
  labels: {app.kubernetes.io/name: maint-webhook}
rules:
  - apiGroups: [kubemaint.dev]
    resources: [maintenanceoverrides]
    verbs: [get, list, watch, create, delete]
  # For approvals. The admission policy lets a user add only their own.
  - apiGroups: [kubemaint.dev]
    resources: [maintenanceoverrides/status]
    verbs: [get, patch]
  - apiGroups: [kubemaint.dev]
    resources: [maintenanceruns, maintenancehistories, maintenancerecords]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: maint-window-manager
  labels: {app.kubernetes.io/name: maint-webhook}
rules:
  - apiGroups: [kubemaint.dev]
    resources: [maintenancewindows, namespacedmaintenancewindows]
    verbs: [get, list, watch, create, update, patch, delete]
  # To resume a namespace. The admission policy lets no other record be deleted.
  - apiGroups: [kubemaint.dev]
    resources: [maintenancerecords]
    verbs: [get, list, watch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: maint-team-window-manager
  labels:
    app.kubernetes.io/name: maint-webhook
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [kubemaint.dev]
    resources: [namespacedmaintenancewindows]
    verbs: [get, list, watch, create, update, patch, delete]
  # To resume a namespace. The admission policy lets no other record be deleted.
  - apiGroups: [kubemaint.dev]
    resources: [maintenancerecords]
    verbs: [get, list, watch, delete]
---
# Everybody may see when changes are let in, and whether the controller is alive.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: maint-public
  labels: {app.kubernetes.io/name: maint-webhook}
rules:
  - apiGroups: [kubemaint.dev]
    resources: [maintenancewindows, namespacedmaintenancewindows]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: maint-public
  labels: {app.kubernetes.io/name: maint-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: maint-public}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: maint-public
  namespace: maint-system
  labels: {app.kubernetes.io/name: maint-webhook}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [maint-webhook, maint-webhook-replicas]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: maint-public
  namespace: maint-system
  labels: {app.kubernetes.io/name: maint-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: maint-public}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
