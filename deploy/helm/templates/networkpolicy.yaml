{{- /* The defaults stand here too, because `helm upgrade --reuse-values` from 0.1.0 leaves them out. */}}
{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "applygate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "applygate.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "applygate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # Probes need no rule: a Pod can always be reached from its own node.
  ingress:
  - ports: [{protocol: TCP, port: {{ .Values.metrics.port }}}]
    {{- with $policy.metricsFrom }}
    from: {{- toYaml . | nindent 4 }}
    {{- end }}
  egress:
  - ports:
    {{- range dig "apiServer" "ports" (list 443 6443) $policy }}
    - {protocol: TCP, port: {{ . }}}
    {{- end }}
    {{- with dig "apiServer" "cidrs" list $policy }}
    to:
    {{- range . }}
    - ipBlock: {cidr: {{ quote . }}}
    {{- end }}
    {{- end }}
  {{- if dig "dns" true $policy }}
  # To any address, since a node's own DNS cache is no Pod to select.
  - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
  {{- end }}
  {{- with $policy.extraEgress }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
