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
