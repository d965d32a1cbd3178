# The controller writes the entries. The field `webhooks` is left out, not empty, so that applying this file again
# keeps them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: maint-webhook
  labels: {app.kubernetes.io/name: maint-webhook}
  annotations:
    # Otherwise AKS adds terms of its own to every entry.
    admissions.enforcer/disabled: "true"
---
# The API server sends its reviews through this, which proves that they are its own. The controller fills in the
# Service and the CA. Until then the APIService is local, and holds nothing up.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.admission.kubemaint.dev
  labels: {app.kubernetes.io/name: maint-webhook}
spec:
  group: admission.kubemaint.dev
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
