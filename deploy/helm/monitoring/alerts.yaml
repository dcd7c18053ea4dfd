# A Prometheus rule file, which the chart also wraps in a PrometheusRule. The runbook is docs/alerts.md:
# in each `runbook_url`, put the address where you read it, as the chart does with prometheusRule.runbookUrl.
#
# Only the leader has a resource's series. `max by` drops the labels of its Pod, and `keep_firing_for`
# spans the gap while a standby takes over, so a failover neither repeats nor resolves an alert.
groups:
- name: applygate
  rules:
  - alert: ApplygateApplyFailed
    expr: max by (kind, resource_namespace, name, reason) (applygate_failed_objects) > 0
    for: 2m
    keep_firing_for: 2m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.resource_namespace }}/{{ $labels.name }} cannot apply {{ $value }} of its objects: {{ $labels.reason }}"
      description: "For the server's words: applygate status mset/{{ $labels.name }} -n {{ $labels.resource_namespace }}"
      runbook: docs/alerts.md#applygateapplyfailed
      runbook_url: docs/alerts.md#applygateapplyfailed

  - alert: ApplygateStalled
    # A failed apply has the alert above, with a better reason.
    expr: max by (kind, resource_namespace, name, reason) (applygate_stalled{reason!="ApplyFailed"}) == 1
    for: 2m
    keep_firing_for: 2m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.kind }} {{ $labels.resource_namespace }}/{{ $labels.name }} needs a person: {{ $labels.reason }}"
      description: "For the cause: applygate status {{ $labels.kind }}/{{ $labels.name }} -n {{ $labels.resource_namespace }}"
      runbook: docs/alerts.md#applygatestalled
      runbook_url: docs/alerts.md#applygatestalled

  - alert: ApplygateRollbackFailed
    # Neither the new release nor the earlier one works.
    expr: max by (kind, resource_namespace, name) (applygate_rollback_failed) == 1
    for: 1m
    keep_firing_for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.resource_namespace }}/{{ $labels.name }} was rolled back, and the earlier release does not work either"
      description: "For the cause: applygate status mset/{{ $labels.name }} -n {{ $labels.resource_namespace }}"
      runbook: docs/alerts.md#applygaterollbackfailed
      runbook_url: docs/alerts.md#applygaterollbackfailed

  - alert: ApplygateGatePending
    expr: |
      time() - max by (kind, resource_namespace, name) (applygate_pending_since_timestamp_seconds{kind="WaitGate"}) > 30 * 60
      unless on (kind, resource_namespace, name) applygate_stalled
    keep_firing_for: 2m
    labels: {severity: warning}
    annotations:
      summary: "WaitGate {{ $labels.resource_namespace }}/{{ $labels.name }} has been pending for {{ $value | humanizeDuration }}"
      description: "For the unmet checks: applygate status gate/{{ $labels.name }} -n {{ $labels.resource_namespace }}"
      runbook: docs/alerts.md#applygategatepending
      runbook_url: docs/alerts.md#applygategatepending

  - alert: ApplygateSetPending
    # A set that waits for a dependency never times out.
    expr: |
      time() - max by (kind, resource_namespace, name) (applygate_pending_since_timestamp_seconds{kind="ManifestSet"}) > 60 * 60
      unless on (kind, resource_namespace, name) (applygate_stalled or applygate_failed_objects or applygate_suspended == 1)
    keep_firing_for: 2m
    labels: {severity: warning}
    annotations:
      summary: "ManifestSet {{ $labels.resource_namespace }}/{{ $labels.name }} has not been Ready for {{ $value | humanizeDuration }}"
      description: "For what it waits for: applygate status mset/{{ $labels.name }} -n {{ $labels.resource_namespace }}"
      runbook: docs/alerts.md#applygatesetpending
      runbook_url: docs/alerts.md#applygatesetpending

  - alert: ApplygateDrift
    expr: |
      max by (kind, resource_namespace, name) (applygate_drifted_objects) > 0
      unless on (kind, resource_namespace, name) applygate_suspended == 1
    for: 15m
    keep_firing_for: 2m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.resource_namespace }}/{{ $labels.name }} differs from its spec in {{ $value }} of its objects"
      description: "The Drifted condition names the field and who changed it: kubectl describe mset/{{ $labels.name }} -n {{ $labels.resource_namespace }}"
      runbook: docs/alerts.md#applygatedrift
      runbook_url: docs/alerts.md#applygatedrift

  - alert: ApplygateReconcileErrors
    expr: sum by (kind) (rate(applygate_reconcile_errors_total[10m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "The operator keeps failing on a {{ $labels.kind }}, so its status may be out of date"
      description: "The leader's log names the resource and the error, after the words 'will retry'."
      runbook: docs/alerts.md#applygatereconcileerrors
      runbook_url: docs/alerts.md#applygatereconcileerrors

  - alert: ApplygateSlow
    expr: max(rate(applygate_event_loop_lag_seconds_sum[5m])) > 0.8
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "The operator is too busy to answer in time, so every set and gate waits"
      description: "Give it a whole core, or add shards. Its log names each stall, after the words 'the event loop'."
      runbook: docs/alerts.md#applygateslow
      runbook_url: docs/alerts.md#applygateslow

  - alert: ApplygateOperatorAbsent
    expr: max by (shard) (applygate_leader) == 0 or absent(applygate_leader)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "No applygate operator is working{{ with $labels.shard }} on shard {{ . }}{{ end }}"
      description: "Nothing is applied, no gate changes, and the other applygate alerts are blind."
      runbook: docs/alerts.md#applygateoperatorabsent
      runbook_url: docs/alerts.md#applygateoperatorabsent
