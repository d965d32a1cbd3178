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
      - apiGroups: [kubemaint.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources:
          [maintenanceoverrides/status, namespacedmaintenancewindows/status, maintenancehistories, maintenancerecords]
  matchConditions:
    - name: not-the-controller
      expression: request.userInfo.username != 'system:serviceaccount:maint-system:maint-webhook'
  variables:
    - {name: after, expression: dyn(object)}
    - {name: before, expression: dyn(oldObject)}
    - {name: approvals, expression: "variables.after.?status.?approvals.orValue([])"}
    - {name: earlier, expression: "variables.before.?status.?approvals.orValue([])"}
    - name: goesWithItsNamespace
      expression: >-
        request.operation == 'DELETE' && (has(namespaceObject.metadata.deletionTimestamp)
        || request.userInfo.username in
        ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager'])
    - name: approves
      expression: >-
        request.resource.resource == 'maintenanceoverrides' && request.operation == 'UPDATE'
        && variables.approvals != variables.earlier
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
        request.resource.resource != 'maintenancerecords' || variables.goesWithItsNamespace
        || (request.operation == 'DELETE' && variables.before.?spec.?halt.hasValue()
        && authorizer.group('kubemaint.dev').resource('namespacedmaintenancewindows')
        .namespace(request.namespace).check('create').allowed())
      message: only maint-webhook may write a record; whoever may create a namespace's windows may delete its halts
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'maintenancewindows'
        || (variables.after.?status.?pacing == variables.before.?status.?pacing
        && variables.after.?status.?draining == variables.before.?status.?draining
        && variables.after.?status.?helmUpgrades == variables.before.?status.?helmUpgrades
        && variables.after.?status.?reversible == variables.before.?status.?reversible
        && variables.after.?status.?freezeAuthors == variables.before.?status.?freezeAuthors
        && variables.after.?status.?gates == variables.before.?status.?gates
        && variables.after.?status.?notices == variables.before.?status.?notices
        && (!variables.after.?status.?lastValid.hasValue()
        || variables.after.status.lastValid == variables.before.?status.?lastValid.orValue('')))
      message: >-
        only maint-webhook may change a window's status.pacing, status.draining and status.lastValid,
        or its status.helmUpgrades, status.reversible, status.freezeAuthors, status.gates and status.notices
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'maintenanceoverrides' || request.operation != 'CREATE'
        || variables.after.spec.createdBy == request.userInfo.username
      messageExpression: "'spec.createdBy must be the user who creates the override: ' + request.userInfo.username"
      reason: Forbidden
    - expression: >-
        !variables.approves || (variables.approvals == variables.earlier + [request.userInfo.username]
        && !(request.userInfo.username in variables.earlier))
      messageExpression: "'an approval adds your own name, once, and changes no other: ' + request.userInfo.username"
      reason: Forbidden
    - expression: "!variables.approves || variables.before.spec.createdBy != request.userInfo.username"
      message: you cannot approve your own override
      reason: Forbidden
    - expression: >-
        !variables.approves || authorizer.group('kubemaint.dev').resource('maintenanceoverrides')
        .namespace(request.namespace).check('create').allowed()
      message: approving takes the right to override in this namespace
      reason: Forbidden
    - expression: request.resource.resource != 'namespacedmaintenancewindows'
      message: only maint-webhook may change the status of a namespaced window
      reason: Forbidden
    - expression: request.resource.resource != 'maintenancehistories' || variables.goesWithItsNamespace
      message: only maint-webhook may write or delete the history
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
