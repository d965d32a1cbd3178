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
        resources:
          [maintenanceruns, maintenanceruns/status, maintenancewindows, maintenancewindows/status, maintenanceoverrides,
           namespacedmaintenancewindows]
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
    # The Secrets of the gates that are new, or have a new address.
    - name: lent
      expression: >-
        variables.after.?spec.?queue.?gates.orValue([]).map(g, g.?alertmanager.orValue({}))
        .filter(g, has(g.secretName) && !variables.before.?spec.?queue.?gates.orValue([]).exists(o,
        o.?alertmanager.?url == g.?url && o.?alertmanager.?secretName == g.?secretName)).map(g, string(g.secretName).trim())
  validations:
    # An expression may ask the authorizer twice.
    - expression: >-
        request.resource.resource != 'maintenancewindows' || size(variables.lent) == 0
        || authorizer.group('').resource('secrets').namespace('maint-system').check('get').allowed()
        || (variables.lent.all(name, name == variables.lent[0]) && authorizer.group('').resource('secrets')
        .namespace('maint-system').name(variables.lent[0]).check('get').allowed())
      message: >-
        setting a gate or its address takes the right to get its Secret in maint-system, since the gate is sent its
        token; with a right to single Secrets, set one gate at a time
      reason: Forbidden
    - expression: >-
        !variables.before.?spec.?keptFreezes.hasValue() || variables.after.?spec.?keptFreezes.hasValue()
        || variables.before.?status.?state.orValue('') != 'Frozen'
        || dyn(request).?options.?fieldManager.orValue('') in ['maint', 'kubectl-edit', 'kubectl-patch']
      message: replacing this window would lift a freeze that was set by hand; apply it instead, or run kubectl maint unfreeze
      reason: Forbidden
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
        request.resource.resource != 'maintenancewindows' || request.?subResource.orValue('') != 'status'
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
    - expression: >-
        request.resource.resource != 'namespacedmaintenancewindows' || request.?subResource.orValue('') != 'status'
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
