{{- /* `helm upgrade --reuse-values` from 0.1.0 leaves out the defaults of all later values. */}}
{{- if dig "enabled" true (.Values.flowSchema | default dict) }}
{{- $name := include "applygate.name" . }}
# The Lease does not queue behind other requests on a busy API server.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}-lease
  labels: {{- include "applygate.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, update]
      namespaces: [{{ .Release.Namespace | quote }}]
{{- end }}
