{{- $name := include "applygate.name" . }}
{{- range .Values.defaultUser.namespaces }}
{{- if and $.Values.namespaces (not (has . $.Values.namespaces)) }}
{{- fail (printf "defaultUser.namespaces has %s, which is not among the operator's namespaces" .) }}
{{- end }}
{{- end }}
{{- with $role := .Values.defaultUser.clusterRole }}
{{- range $.Values.defaultUser.namespaces | default $.Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not . }}Cluster{{ end }}RoleBinding
metadata:
  {{- /* A binding's role cannot be changed, so another role takes another name. */}}
  name: {{ $name }}-default{{ if ne $role "edit" }}-{{ $role }}{{ end }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "applygate.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "applygate:default"}]
{{- end }}
{{- end }}
{{- if .Values.aggregatedRoles.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels: {{- include "applygate.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [applygate.dev]
  resources: [manifestsets, waitgates]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# Not sets: one may hold a Secret, which `view` must not show.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels: {{- include "applygate.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [applygate.dev], resources: [waitgates], verbs: [get, list, watch]}
{{- end }}
