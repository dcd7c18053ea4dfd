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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "applygate.labels" . | nindent 4 }}
spec: {policyName: {{ $name }}, validationActions: [Deny]}
{{- end }}
