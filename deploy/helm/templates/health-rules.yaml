{{- with .Values.healthRules }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "applygate.name" $ }}-health
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "applygate.labels" $ | nindent 4 }}
data:
  health-rules.yaml: {{ toYaml . | quote }}
{{- end }}
