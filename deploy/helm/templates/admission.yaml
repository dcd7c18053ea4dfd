{{- if .Values.admissionPolicy.enabled }}
{{- $name := include "applygate.name" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "applygate.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [applygate.dev]
      apiVersions: ["*"]
      resources: [manifestsets, waitgates]
      operations: [CREATE, UPDATE]
    {{- with .Values.namespaces }}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
    {{- end }}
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
  # The kinds that `view` covers in every supported Kubernetes. Each has a validation of its own, because the cost
  # limit allows an expression only two authorization checks.
  {{- range $group, $resources := dict
    "" "configmaps endpoints events limitranges persistentvolumeclaims pods replicationcontrollers resourcequotas serviceaccounts services"
    "apps" "controllerrevisions daemonsets deployments replicasets statefulsets"
    "autoscaling" "horizontalpodautoscalers"
    "batch" "cronjobs jobs"
    "discovery.k8s.io" "endpointslices"
    "networking.k8s.io" "ingresses networkpolicies"
    "policy" "poddisruptionbudgets"
  }}
  {{- range splitList " " $resources }}
  - expression: "!variables.needsView || authorizer.group('{{ $group }}').resource('{{ . }}').namespace(request.namespace).check('list').allowed()"
    reason: Forbidden
    message: a gate without serviceAccountName takes the right to view the namespace. Grant the role view, or name an account
  {{- end }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "applygate.labels" . | nindent 4 }}
spec: {policyName: {{ $name }}, validationActions: [Deny]}
{{- end }}
