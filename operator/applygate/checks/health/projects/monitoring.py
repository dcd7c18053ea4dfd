"""Health rules for the Prometheus, Grafana and OpenTelemetry operators."""

from applygate.checks import status
from applygate.checks.health import conditions, fields, findings
from applygate.checks.health.findings import CURRENT, HealthFinding, Subject, because, is_true, waiting
from applygate.checks.health.kind_rules import (
    Project,
    equals,
    field,
    needs,
    needs_if_present,
    passes_if,
    unset,
    waits_on,
)

_PROMETHEUS = Project("Prometheus")
_GRAFANA = Project("Grafana")
_TELEMETRY = Project("OpenTelemetry")
_MONITORING = "monitoring.coreos.com"
_GRAFANA_5 = "grafana.integreatly.org"


def _synchronized(subject: Subject) -> HealthFinding | None:
    """Wait until the operator has sent an object to Grafana. Each kind has its own …Synchronized type."""
    for name, entry in subject.conditions.items():
        if name.endswith("synchronized"):
            return HealthFinding("Current", sources=(entry,)) if is_true(entry) else because(entry)
    # Older releases have no such conditions, and on success only write a hash or the time of the last sync.
    if subject.at("status.hash") or subject.at("status.lastResync"):
        return unset("lastMessage")(subject) or CURRENT
    return waiting("not sent to Grafana yet", findings.explanation(subject.at("status")))


def _collectors(subject: Subject) -> HealthFinding | None:
    """Read a collector's "ready/existing" count, which is 0/0 until its first Pod is made."""
    counted = fields.fraction(subject.at("status.scale.statusReplicas"))
    if counted is None:
        return None
    have, existing = counted
    asked = status.count(subject.body, "spec", "replicas", default=1)
    # An autoscaler or the number of nodes may overrule the spec.
    scaled = subject.at("spec.autoscaler") or subject.at("spec.mode") == "daemonset"
    wanted = max(existing, min(asked, 1) if scaled else asked)
    return CURRENT if have >= wanted else waiting(f"{have} of {wanted} replicas ready")


RULES = (
    # Available is Degraded, not False, while only some Pods are ready. It counts old Pods too, so the end of
    # a rollout shows only in updatedReplicas, which the general rules compare with the Pods of all shards.
    _PROMETHEUS.rule(
        _MONITORING,
        "Prometheus PrometheusAgent Alertmanager ThanosRuler",
        needs_if_present("Reconciled"),
        needs("Available"),
    ),
    # With a feature gate, each Prometheus that selects one of these says whether it has accepted it.
    _PROMETHEUS.no_status(
        _MONITORING,
        "ServiceMonitor PodMonitor Probe PrometheusRule ScrapeConfig AlertmanagerConfig",
    ),
    _GRAFANA.rule(
        _GRAFANA_5,
        "Grafana",
        field("stageStatus", ["success"]),
        field("stage", ["complete"]),
        needs_if_present("GrafanaReady"),
    ),
    _GRAFANA.no_status(_GRAFANA_5, "GrafanaNotificationPolicyRoute"),
    _GRAFANA.rule(
        _GRAFANA_5,
        "Grafana*",
        waits_on("InvalidSpec NoMatchingInstance NoMatchingFolder NotificationPolicyLoopDetected Suspended"),
        unset("NoMatchingInstances"),
        _synchronized,
    ),
    # In version 4 of the operator, a healthy object stays in the phase "reconciling".
    _GRAFANA.rule(
        "integreatly.org", "Grafana GrafanaDataSource", field("phase", ["reconciling"]), despite="phase"
    ),
    _GRAFANA.no_status(
        "integreatly.org", "GrafanaDashboard GrafanaFolder GrafanaNotificationChannel", despite="phase"
    ),
    _TELEMETRY.rule(
        "opentelemetry.io",
        "OpenTelemetryCollector",
        conditions.judge,
        passes_if(equals("spec.mode", "sidecar")),
        _collectors,
    ),
    _TELEMETRY.no_status("opentelemetry.io", "Instrumentation"),
)
