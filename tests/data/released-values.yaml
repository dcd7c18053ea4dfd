# The chart's values.yaml as release 0.1.0 had it, without its comments. Never change it.
image:
  repository: applygate
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
replicas: 2
namespaces: []
shards: []
crds:
  install: true
defaultUser:
  clusterRole: edit
aggregatedRoles:
  enabled: true
admissionPolicy:
  enabled: true
log:
  format: json
  level: info
extraArgs: []
extraEnv: []
metrics:
  port: 8080
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  alerts: {}
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
podDisruptionBudget:
  enabled: true
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 2Gi}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
