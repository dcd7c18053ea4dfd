image:
  # To install from a checkout, build the Dockerfile, push it to your registry, and name it here.
  repository: applygate
  tag: ""        # default: the chart's appVersion
  digest: ""     # sha256:..., instead of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For each shard: one leader, and the rest stand by.
replicas: 2

# Only sets and gates in these namespaces, which must exist. Empty: the whole cluster.
namespaces: []

# A Deployment for the resources labelled applygate.dev/shard: NAME, besides the one for the unlabelled.
#   - {name: blue}
#   - {name: green, replicas: 3, resources: {limits: {memory: 8Gi}}}
shards: []

crds:
  install: true  # false for every release in a cluster but the first

defaultUser:
  # What a set without serviceAccountName may do in its own namespace. Empty: nothing.
  clusterRole: edit
  # Where it has that role. They must exist. Empty: wherever the operator works.
  namespaces: []

# Adds both kinds to the role `edit`, and gates to `view`.
aggregatedRoles:
  enabled: true

# Whoever writes a spec must be allowed to impersonate the account that it names.
# Without it, anyone who may write a set can act as any service account of that namespace.
admissionPolicy:
  enabled: true

# Gives the Lease the API server's priority level for leader election.
flowSchema:
  enabled: true

# Checks that replace built-in health in every set and gate, written like a set's healthChecks.
#   - target: {group: example.com, kind: Database}
#     for: jsonpath={.status.state}=online
#     failWhen: condition=Broken
healthRules: []

log:
  format: json   # or text
  level: info    # debug, info or warning
extraArgs: []
extraEnv: []

metrics:
  port: 8080     # the probes' too

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
  # Where people on call read docs/alerts.md. Each alert's runbook_url adds its own section.
  runbookUrl: docs/alerts.md
  # Changes to the rules of monitoring/alerts.yaml, by name.
  #   ApplygateDrift: {enabled: false}
  #   ApplygateApplyFailed: {for: 5m, labels: {severity: critical}}
  alerts: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# Lets the Pods reach only the API server and DNS, and be reached only on metrics.port.
networkPolicy:
  enabled: false
  # Who may scrape, as in a NetworkPolicy's `from`. Empty: anyone.
  metricsFrom: []
  # As `kubectl get endpointslice kubernetes -n default` shows it. No cidrs: any address.
  apiServer:
    cidrs: []
    ports: [443, 6443]
  # Port 53. Needed only where Pods are given the API server, or a proxy, by name.
  dns: true
  # More rules, as in a NetworkPolicy's `egress`.
  extraEgress: []

podDisruptionBudget:
  enabled: true

resources:
  requests: {cpu: 100m, memory: 256Mi}
  # The operator sizes its worker processes to fit this limit. Below 4Gi, large renders run one at a time.
  limits: {memory: 4Gi}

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
affinity: {}     # default: a shard's replicas prefer different nodes
topologySpreadConstraints: []
