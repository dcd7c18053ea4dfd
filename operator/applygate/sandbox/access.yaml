# The rights that the operator has in the sandbox. A test holds them equal to the Helm chart's.
apiVersion: v1
kind: Namespace
metadata: {name: applygate-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: applygate, namespace: applygate-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: applygate}
rules:
- {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
- {apiGroups: [""], resources: [users], resourceNames: ["applygate:default"], verbs: [impersonate]}
- {apiGroups: [applygate.dev], resources: [manifestsets], verbs: [patch]}
- {apiGroups: [applygate.dev], resources: [manifestsets/status, waitgates/status], verbs: [update]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: applygate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: applygate}
subjects: [{kind: ServiceAccount, name: applygate, namespace: applygate-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: applygate-lease, namespace: applygate-system}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
# Stored releases.
- {apiGroups: [""], resources: [secrets], verbs: [list, watch, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: applygate-lease, namespace: applygate-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: applygate-lease}
subjects: [{kind: ServiceAccount, name: applygate, namespace: applygate-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: applygate-default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "applygate:default"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: applygate-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- apiGroups: [applygate.dev]
  resources: [manifestsets, waitgates]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: applygate-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- {apiGroups: [applygate.dev], resources: [waitgates], verbs: [get, list, watch]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: applygate}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [applygate.dev]
      apiVersions: ["*"]
      resources: [manifestsets, waitgates]
      operations: [CREATE, UPDATE]
  matchConditions:
  # The generation has moved by now exactly if the spec has, and is far cheaper to compare.
  # Asking for a rollback has the account apply other objects too. Another shard may be one that nothing runs.
  - name: spec-changes
    expression: >-
      oldObject == null || object.metadata.generation != oldObject.metadata.generation
      || object.metadata.?labels[?'applygate.dev/shard'] != oldObject.metadata.?labels[?'applygate.dev/shard']
      || object.metadata.?annotations[?'applygate.dev/rollback-to'].orValue('')
      != oldObject.metadata.?annotations[?'applygate.dev/rollback-to'].orValue('')
      && object.metadata.?annotations[?'applygate.dev/rollback-to'].orValue('') != ''
  variables:
  - name: account
    expression: "has(object.spec.serviceAccountName) ? object.spec.serviceAccountName : ''"
  # A gate with no account reads with the operator's rights. A new revision alone reads nothing new.
  - name: needsView
    expression: >-
      request.resource.resource == 'waitgates' && variables.account == ''
      && (oldObject == null || has(oldObject.spec.serviceAccountName) || object.spec.checks != oldObject.spec.checks)
  validations:
  - expression: >-
      (variables.account == '' && request.resource.resource == 'waitgates')
      || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + variables.account
      || authorizer.group('').resource('serviceaccounts').namespace(request.namespace)
      .name(variables.account).check('impersonate').allowed()
    reason: Forbidden
    messageExpression: >-
      request.userInfo.username + ' may not impersonate '
      + (variables.account == '' ? 'every service account' : 'the service account ' + variables.account)
      + ' in ' + request.namespace + ', which this spec would act as. Grant the verb impersonate on it'
  - expression: "!variables.needsView || authorizer.group('').resource('configmaps').namespace(request.namespace).check('list').allowed()"
    <<: &refusal
      reason: Forbidden
      message: a gate without serviceAccountName takes the right to view the namespace. Grant the role view, or name an account
  - expression: "!variables.needsView || authorizer.group('').resource('endpoints').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('').resource('events').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('').resource('limitranges').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('').resource('persistentvolumeclaims').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('').resource('pods').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('').resource('replicationcontrollers').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('').resource('resourcequotas').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('').resource('serviceaccounts').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('').resource('services').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('apps').resource('controllerrevisions').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('apps').resource('daemonsets').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('apps').resource('deployments').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('apps').resource('replicasets').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('apps').resource('statefulsets').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('autoscaling').resource('horizontalpodautoscalers').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('batch').resource('cronjobs').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('batch').resource('jobs').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('discovery.k8s.io').resource('endpointslices').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('networking.k8s.io').resource('ingresses').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('networking.k8s.io').resource('networkpolicies').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
  - expression: "!variables.needsView || authorizer.group('policy').resource('poddisruptionbudgets').namespace(request.namespace).check('list').allowed()"
    <<: *refusal
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: applygate}
spec: {policyName: applygate, validationActions: [Deny]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: applygate-lease
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: applygate, namespace: applygate-system}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, update]
      namespaces: [applygate-system]
