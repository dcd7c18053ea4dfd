# For `promtool test rules`. Series have one sample a minute.
rule_files: [../../deploy/helm/monitoring/alerts.yaml]
tests:
- name: a failed apply fires once, lasts through a failover, and resolves
  interval: 1m
  input_series:
  - series: applygate_failed_objects{pod="a", kind="ManifestSet", resource_namespace="shop", name="web", reason="Invalid"}
    values: 2x4 stale
  - series: applygate_failed_objects{pod="b", kind="ManifestSet", resource_namespace="shop", name="web", reason="Invalid"}
    values: _x6 2x2 stale
  - series: applygate_stalled{kind="ManifestSet", resource_namespace="shop", name="web", reason="ApplyFailed"}
    values: 1x8
  alert_rule_test:
  - {eval_time: 1m, alertname: ApplygateApplyFailed}
  - eval_time: 2m
    alertname: ApplygateApplyFailed
    exp_alerts: &failed
    - exp_labels: {severity: warning, kind: ManifestSet, resource_namespace: shop, name: web, reason: Invalid}
      exp_annotations:
        summary: "shop/web cannot apply 2 of its objects: Invalid"
        description: "For the server's words: applygate status mset/web -n shop"
        runbook: docs/alerts.md#applygateapplyfailed
        runbook_url: docs/alerts.md#applygateapplyfailed
  - {eval_time: 5m, alertname: ApplygateApplyFailed, exp_alerts: *failed}
  - {eval_time: 6m, alertname: ApplygateApplyFailed, exp_alerts: *failed}
  - {eval_time: 12m, alertname: ApplygateApplyFailed}
  - {eval_time: 5m, alertname: ApplygateStalled}

- name: only a rollback that has failed is critical
  interval: 1m
  input_series:
  - series: applygate_stalled{kind="ManifestSet", resource_namespace="shop", name="fine", reason="RolledBack"}
    values: 1x4
  - series: applygate_rollback_failed{kind="ManifestSet", resource_namespace="shop", name="down"}
    values: 1x4
  alert_rule_test:
  - eval_time: 2m
    alertname: ApplygateRollbackFailed
    exp_alerts:
    - exp_labels: {severity: critical, kind: ManifestSet, resource_namespace: shop, name: down}
      exp_annotations:
        summary: "shop/down was rolled back, and the earlier release does not work either"
        description: "For the cause: applygate status mset/down -n shop"
        runbook: docs/alerts.md#applygaterollbackfailed
        runbook_url: docs/alerts.md#applygaterollbackfailed

- name: a gate that is stalled is not also pending
  interval: 1m
  input_series:
  - series: applygate_pending_since_timestamp_seconds{kind="WaitGate", resource_namespace="shop", name="db"}
    values: 60x40
  - series: applygate_pending_since_timestamp_seconds{kind="WaitGate", resource_namespace="shop", name="typo"}
    values: 60x40
  - series: applygate_stalled{kind="WaitGate", resource_namespace="shop", name="typo", reason="UnknownField"}
    values: 1x40
  alert_rule_test:
  - {eval_time: 1m, alertname: ApplygateStalled}
  - eval_time: 2m
    alertname: ApplygateStalled
    exp_alerts:
    - exp_labels: {severity: warning, kind: WaitGate, resource_namespace: shop, name: typo, reason: UnknownField}
      exp_annotations:
        summary: "WaitGate shop/typo needs a person: UnknownField"
        description: "For the cause: applygate status WaitGate/typo -n shop"
        runbook: docs/alerts.md#applygatestalled
        runbook_url: docs/alerts.md#applygatestalled
  - {eval_time: 31m, alertname: ApplygateGatePending}
  - eval_time: 32m
    alertname: ApplygateGatePending
    exp_alerts:
    - exp_labels: {severity: warning, kind: WaitGate, resource_namespace: shop, name: db}
      exp_annotations:
        summary: WaitGate shop/db has been pending for 31m 0s
        description: "For the unmet checks: applygate status gate/db -n shop"
        runbook: docs/alerts.md#applygategatepending
        runbook_url: docs/alerts.md#applygategatepending

- name: a suspended set may wait and drift
  interval: 1m
  input_series:
  - {series: 'applygate_pending_since_timestamp_seconds{kind="ManifestSet", resource_namespace="shop", name="web"}', values: 60x70}
  - {series: 'applygate_pending_since_timestamp_seconds{kind="ManifestSet", resource_namespace="shop", name="held"}', values: 60x70}
  - {series: 'applygate_drifted_objects{kind="ManifestSet", resource_namespace="shop", name="web"}', values: 3x20 0x50}
  - {series: 'applygate_drifted_objects{kind="ManifestSet", resource_namespace="shop", name="held"}', values: 1x70}
  - {series: 'applygate_suspended{kind="ManifestSet", resource_namespace="shop", name="web"}', values: 0x70}
  - {series: 'applygate_suspended{kind="ManifestSet", resource_namespace="shop", name="held"}', values: 1x70}
  alert_rule_test:
  - {eval_time: 14m, alertname: ApplygateDrift}
  - eval_time: 15m
    alertname: ApplygateDrift
    exp_alerts:
    - exp_labels: {severity: warning, kind: ManifestSet, resource_namespace: shop, name: web}
      exp_annotations:
        summary: shop/web differs from its spec in 3 of its objects
        description: "The Drifted condition names the field and who changed it: kubectl describe mset/web -n shop"
        runbook: docs/alerts.md#applygatedrift
        runbook_url: docs/alerts.md#applygatedrift
  - {eval_time: 24m, alertname: ApplygateDrift}
  - {eval_time: 61m, alertname: ApplygateSetPending}
  - eval_time: 62m
    alertname: ApplygateSetPending
    exp_alerts:
    - exp_labels: {severity: warning, kind: ManifestSet, resource_namespace: shop, name: web}
      exp_annotations:
        summary: ManifestSet shop/web has not been Ready for 1h 1m 0s
        description: "For what it waits for: applygate status mset/web -n shop"
        runbook: docs/alerts.md#applygatesetpending
        runbook_url: docs/alerts.md#applygatesetpending

- name: errors that go on fire, and a single burst does not
  interval: 1m
  input_series:
  - {series: 'applygate_reconcile_errors_total{kind="ManifestSet"}', values: 0+1x20}
  - {series: 'applygate_reconcile_errors_total{kind="WaitGate"}', values: 0 50x19}
  alert_rule_test:
  - eval_time: 17m
    alertname: ApplygateReconcileErrors
    exp_alerts:
    - exp_labels: {severity: warning, kind: ManifestSet}
      exp_annotations:
        summary: The operator keeps failing on a ManifestSet, so its status may be out of date
        description: The leader's log names the resource and the error, after the words 'will retry'.
        runbook: docs/alerts.md#applygatereconcileerrors
        runbook_url: docs/alerts.md#applygatereconcileerrors

- name: a loop that lags a little, and then most of the time
  interval: 1m
  input_series:
  - {series: 'applygate_event_loop_lag_seconds_sum{pod="a"}', values: 0+10x30 355+55x30}
  alert_rule_test:
  - {eval_time: 45m, alertname: ApplygateSlow}
  - eval_time: 55m
    alertname: ApplygateSlow
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The operator is too busy to answer in time, so every set and gate waits
        description: Give it a whole core, or add shards. Its log names each stall, after the words 'the event loop'.
        runbook: docs/alerts.md#applygateslow
        runbook_url: docs/alerts.md#applygateslow

- name: a shard with only a standby, and then no operator at all
  interval: 1m
  input_series:
  - {series: 'applygate_leader{pod="a"}', values: 1x9 stale}
  - {series: 'applygate_leader{pod="b"}', values: 0x9 stale}
  - {series: 'applygate_leader{pod="c", shard="blue"}', values: 0x9 stale}
  alert_rule_test:
  - {eval_time: 4m, alertname: ApplygateOperatorAbsent}
  - eval_time: 5m
    alertname: ApplygateOperatorAbsent
    exp_alerts:
    - exp_labels: {severity: critical, shard: blue}
      exp_annotations:
        summary: No applygate operator is working on shard blue
        description: &blind Nothing is applied, no gate changes, and the other applygate alerts are blind.
        runbook: docs/alerts.md#applygateoperatorabsent
        runbook_url: docs/alerts.md#applygateoperatorabsent
  - eval_time: 15m
    alertname: ApplygateOperatorAbsent
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No applygate operator is working
        description: *blind
        runbook: docs/alerts.md#applygateoperatorabsent
        runbook_url: docs/alerts.md#applygateoperatorabsent
