# A run tells the controller to act as somebody else, so only the controller may write one.
# The controller replays nothing while this policy or its binding is missing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: maint-webhook
  labels: {app.kubernetes.io/name: maint-webhook}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [kubemaint.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [maintenanceruns, maintenanceruns/status, maintenancewindows/status, maintenanceoverrides]
  matchConditions:
    - name: not-the-controller
      expression: request.userInfo.username != 'system:serviceaccount:maint-system:maint-webhook'
  variables:
    - {name: after, expression: dyn(object)}
    - {name: before, expression: dyn(oldObject)}
  validations:
    - expression: >-
        request.resource.resource != 'maintenanceruns' || (request.operation == 'UPDATE'
        && variables.after.?spec == variables.before.?spec && variables.after.?status == variables.before.?status)
      message: only maint-webhook may create a run or change its spec or status; you may cancel or delete it
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'maintenanceruns'
        || !variables.before.?metadata.?annotations[?'kubemaint.dev/cancel'].hasValue()
        || variables.after.?metadata.?annotations[?'kubemaint.dev/cancel'].hasValue()
      message: a cancelled run stays cancelled; send the change again instead
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'maintenancewindows'
        || (variables.after.?status.?pacing == variables.before.?status.?pacing
        && variables.after.?status.?draining == variables.before.?status.?draining
        && variables.after.?status.?helmUpgrades == variables.before.?status.?helmUpgrades
        && variables.after.?status.?reversible == variables.before.?status.?reversible
        && variables.after.?status.?notices == variables.before.?status.?notices
        && (!variables.after.?status.?lastValid.hasValue()
        || variables.after.status.lastValid == variables.before.?status.?lastValid.orValue('')))
      message: >-
        only maint-webhook may change a window's status.pacing, status.draining and status.lastValid,
        or its status.helmUpgrades, status.reversible and status.notices
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'maintenanceoverrides' || request.operation != 'CREATE'
        || variables.after.spec.createdBy == request.userInfo.username
      messageExpression: "'spec.createdBy must be the user who creates the override: ' + request.userInfo.username"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: maint-webhook
  labels: {app.kubernetes.io/name: maint-webhook}
spec:
  policyName: maint-webhook
  validationActions: [Deny]
