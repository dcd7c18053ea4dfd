{{- if .Values.prometheusRule.enabled }}
{{- $group := first (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
{{- $changes := deepCopy (.Values.prometheusRule.alerts | default dict) }}

{{- /* Only the chart knows which shards there should be, so only here can a vanished one be missed. */}}
{{- $leaders := list }}
{{- range include "applygate.shards" . | fromYamlArray }}
{{- $series := printf "applygate_leader{namespace=%q, shard=%q}" $.Release.Namespace .name }}
{{- $leaders = append $leaders (printf "label_replace(absent(%s == 1), \"shard\", %q, \"\", \"\")" $series .name) }}
{{- end }}

{{- $rules := list }}
{{- range $rule := $group.rules }}
{{- if eq $rule.alert "ApplygateOperatorAbsent" }}
{{- $_ := set $rule "expr" (join "\nor " $leaders) }}
{{- $_ := set $rule.labels "namespace" $.Release.Namespace }}
{{- end }}
{{- with $.Values.prometheusRule.runbookUrl }}
{{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
{{- end }}
{{- $change := get $changes $rule.alert | default dict }}
{{- $_ := unset $changes $rule.alert }}
{{- if dig "enabled" true $change }}
{{- $rules = append $rules (mergeOverwrite $rule (omit $change "enabled")) }}
{{- end }}
{{- end }}
{{- with keys $changes }}
{{- fail (printf "prometheusRule.alerts: there is no alert %s" (sortAlpha . | join ", ")) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "applygate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "applygate.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  groups:
  - name: {{ $group.name }}
    rules: {{- toYaml $rules | nindent 4 }}
{{- end }}
