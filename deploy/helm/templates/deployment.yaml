{{- range $shard := include "applygate.shards" . | fromYamlArray }}
{{- $selector := include "applygate.selector" $ | fromYaml | merge (dict "applygate.dev/shard" $shard.name) }}
{{- $labels := include "applygate.labels" $ | fromYaml | merge (deepCopy $selector) }}
{{- with $.Values }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $shard.fullName }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  replicas: {{ $shard.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- mergeOverwrite (deepCopy (.podLabels | default dict)) $labels | toYaml | nindent 8 }}
      {{- /* The operator reads its rules once, so other rules must give other Pods. */}}
      {{- $rules := ternary (dict) (dict "checksum/health-rules" (toJson .healthRules | sha256sum)) (empty .healthRules) }}
      {{- with merge $rules (.podAnnotations | default dict) }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "applygate.name" $ }}
      enableServiceLinks: false
      securityContext: {{- toYaml .podSecurityContext | nindent 8 }}
      containers:
      - name: operator
        {{- if .image.digest }}
        image: "{{ .image.repository }}@{{ .image.digest }}"
        {{- else }}
        image: "{{ .image.repository }}:{{ .image.tag | default $.Chart.AppVersion }}"
        {{- end }}
        imagePullPolicy: {{ .image.pullPolicy }}
        args:
        - run
        - --leader-elect
        - --leader-elect-namespace={{ $.Release.Namespace }}
        - --metrics-address=:{{ .metrics.port }}
        - --log-format={{ .log.format }}
        - --log-level={{ .log.level }}
        {{- with $shard.name }}
        - --shard={{ . }}
        {{- end }}
        {{- range .namespaces }}
        - --namespace={{ . }}
        {{- end }}
        {{- if .healthRules }}
        - --health-rules=/etc/applygate/health-rules.yaml
        {{- end }}
        {{- range .extraArgs }}
        - {{ quote . }}
        {{- end }}
        {{- with .extraEnv }}
        env: {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: metrics, containerPort: {{ .metrics.port }}}
        startupProbe:
          httpGet: {path: /healthz, port: metrics}
          periodSeconds: 2
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 5
        resources: {{- toYaml $shard.resources | nindent 10 }}
        securityContext: {{- toYaml .securityContext | nindent 10 }}
        {{- if .healthRules }}
        volumeMounts:
        - {name: health-rules, mountPath: /etc/applygate, readOnly: true}
      volumes:
      - name: health-rules
        configMap: {name: {{ include "applygate.name" $ }}-health}
        {{- end }}
      {{- if not .affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- toYaml $selector | nindent 18 }}
      {{- end }}
      {{- range $key := list "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
{{- if and .podDisruptionBudget.enabled (gt (int $shard.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $shard.fullName }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
