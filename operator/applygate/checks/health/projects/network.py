"""Health rules for Gateway API and Istio."""

from collections import defaultdict
from collections.abc import Iterator

from applygate.checks import status, words
from applygate.checks.health import conditions, findings
from applygate.checks.health.findings import HealthFinding, HealthStep, Subject, text, waiting
from applygate.checks.health.kind_rules import Project, field, needs, needs_first, needs_if_present, waits_on
from applygate.model.objects import Json, dig

_GATEWAY_API = Project("Gateway API")
_ISTIO = Project("Istio")
_GATEWAY_GROUPS = "gateway.networking.k8s.io gateway.networking.x-k8s.io"
_ROUTES = "HTTPRoute GRPCRoute TLSRoute TCPRoute UDPRoute"
_LISTENER = (waits_on("Conflicted Detached"), needs_if_present("Accepted ResolvedRefs Programmed Ready"))
# Implementations add their own conditions to a parent's status, and the general rules read those.
_PARENT = (needs_if_present("Accepted ResolvedRefs"), conditions.judge, needs("Accepted"))


def _part(subject: Subject, label: str, part: Json, checks: tuple[HealthStep, ...]) -> HealthFinding | None:
    inner = Subject(subject.body, findings.read_conditions(part))
    return findings.within(label, findings.combine(check(inner) for check in checks))


def _listeners(subject: Subject) -> HealthFinding | None:
    return findings.combine(
        _part(subject, f"listener {text(each.get('name'))}", each, _LISTENER)
        for each in status.entries(subject.body, "status", "listeners")
    )


def _ancestors(subject: Subject) -> HealthFinding:
    found = findings.combine(
        _part(subject, f"ancestor {text(dig(each, 'ancestorRef', 'name'))}", each, _PARENT)
        for each in status.entries(subject.body, "status", "ancestors")
    )
    return found or waiting("no Gateway has accepted it yet")


def _parents(subject: Subject) -> HealthFinding:
    """Wait until every parent that a route names has accepted it."""
    return findings.combine(_each_parent(subject)) or waiting("no parent has accepted it yet")


def _each_parent(subject: Subject) -> Iterator[HealthFinding | None]:
    own = text(subject.at("metadata.namespace"))

    def key(ref: object) -> tuple[str, str, str]:
        return text(dig(ref, "name")), text(dig(ref, "namespace")) or own, text(dig(ref, "sectionName"))

    reports: defaultdict[tuple[str, str, str], list[Json]] = defaultdict(list)
    for report in status.entries(subject.body, "status", "parents"):
        reports[key(report.get("parentRef"))].append(report)
    named = dict.fromkeys(map(key, status.entries(subject.body, "spec", "parentRefs")))
    if all(parent in reports for parent in named) and named:
        # Ignore former parents, whose controllers may never remove their entries.
        reports = defaultdict(list, {parent: reports[parent] for parent in named})
    for (name, _, _), written in reports.items():
        yield from (_part(subject, f"parent {name}", report, _PARENT) for report in written)
    # Not every controller repeats a parentRef in full, so an entry with the same name counts.
    answered = {name for name, _, _ in reports}
    yield from (waiting(f"parent {name} has not answered") for name, _, _ in named if name not in answered)


def _no_analysis_error(subject: Subject) -> HealthFinding | None:
    """Wait while Istio's analysis, where it is switched on, reports an error in an object."""
    for each in status.entries(subject.body, "status", "validationMessages"):
        if each.get("level") == "ERROR":
            code = words.join(dig(each, "type", "code"), dig(each, "type", "name"), between=" ")
            return waiting("Istio's analysis reports an error", code)
    return None


RULES = (
    _GATEWAY_API.rule(_GATEWAY_GROUPS, "GatewayClass", needs("Accepted")),
    # Before v0.6, Programmed was called Ready.
    _GATEWAY_API.rule(
        _GATEWAY_GROUPS,
        "Gateway ListenerSet XListenerSet",
        needs_if_present("Accepted ResolvedRefs"),
        needs_first("Programmed Ready"),
        _listeners,
    ),
    _GATEWAY_API.rule(_GATEWAY_GROUPS, _ROUTES, _parents, despite="parents"),
    _GATEWAY_API.rule(_GATEWAY_GROUPS, "BackendTLSPolicy XBackendTrafficPolicy", _ancestors),
    _GATEWAY_API.no_status(_GATEWAY_GROUPS, "ReferenceGrant"),
    _ISTIO.rule("install.istio.io", "IstioOperator", field("status", ["HEALTHY"])),
    _ISTIO.no_status(
        "networking.istio.io security.istio.io telemetry.istio.io extensions.istio.io",
        "*",
        _no_analysis_error,
    ),
)
