"""Gateway API and Istio."""

from collections import defaultdict
from collections.abc import Iterator

from applygate.checks import status, words
from applygate.checks.health import conditions, findings
from applygate.checks.health.entries import Project, field, holds, needs, needs_first, waits_on
from applygate.checks.health.findings import Check, Finding, Subject, text, waiting
from applygate.model.objects import Json, dig

_GATEWAY_API = Project("Gateway API")
_ISTIO = Project("Istio")
_GATEWAY_GROUPS = "gateway.networking.k8s.io gateway.networking.x-k8s.io"
_ROUTES = "HTTPRoute GRPCRoute TLSRoute TCPRoute UDPRoute"
_LISTENER = (waits_on("Conflicted Detached"), holds("Accepted ResolvedRefs Programmed Ready"))
# Implementations add conditions of their own to a parent's, so the general rules read the rest.
_PARENT = (holds("Accepted ResolvedRefs"), conditions.judge, needs("Accepted"))


def _part(subject: Subject, label: str, part: Json, checks: tuple[Check, ...]) -> Finding | None:
    inner = Subject(subject.body, findings.read_conditions(part))
    return findings.within(label, findings.combine(check(inner) for check in checks))


def _listeners(subject: Subject) -> Finding | None:
    return findings.combine(
        _part(subject, f"listener {text(each.get('name'))}", each, _LISTENER)
        for each in status.entries(subject.body, "status", "listeners")
    )


def _ancestors(subject: Subject) -> Finding:
    found = findings.combine(
        _part(subject, f"ancestor {text(dig(each, 'ancestorRef', 'name'))}", each, _PARENT)
        for each in status.entries(subject.body, "status", "ancestors")
    )
    return found or waiting("no Gateway has accepted it yet")


def _parents(subject: Subject) -> Finding:
    """Wait until every parent that a route names has accepted it."""
    return findings.combine(_each_parent(subject)) or waiting("no parent has accepted it yet")


def _each_parent(subject: Subject) -> Iterator[Finding | None]:
    own = text(subject.at("metadata.namespace"))

    def key(ref: object) -> tuple[str, str, str]:
        return text(dig(ref, "name")), text(dig(ref, "namespace")) or own, text(dig(ref, "sectionName"))

    reports: defaultdict[tuple[str, str, str], list[Json]] = defaultdict(list)
    for report in status.entries(subject.body, "status", "parents"):
        reports[key(report.get("parentRef"))].append(report)
    named = dict.fromkeys(map(key, status.entries(subject.body, "spec", "parentRefs")))
    if all(parent in reports for parent in named) and named:
        # A former parent's controller may never remove its report.
        reports = defaultdict(list, {parent: reports[parent] for parent in named})
    for (name, _, _), written in reports.items():
        yield from (_part(subject, f"parent {name}", report, _PARENT) for report in written)
    # Not every controller echoes a reference in full, so the name is enough to count as an answer.
    answered = {name for name, _, _ in reports}
    yield from (waiting(f"parent {name} has not answered") for name, _, _ in named if name not in answered)


def _no_analysis_error(subject: Subject) -> Finding | None:
    """Wait while Istio's analysis, where it is switched on, reports an error in an object."""
    for each in status.entries(subject.body, "status", "validationMessages"):
        if each.get("level") == "ERROR":
            code = words.join(dig(each, "type", "code"), dig(each, "type", "name"), between=" ")
            return waiting("Istio's analysis reports an error", code)
    return None


ENTRIES = (
    _GATEWAY_API.rule(_GATEWAY_GROUPS, "GatewayClass", needs("Accepted")),
    # Before v0.6, Programmed was called Ready.
    _GATEWAY_API.rule(
        _GATEWAY_GROUPS,
        "Gateway ListenerSet XListenerSet",
        holds("Accepted ResolvedRefs"),
        needs_first("Programmed Ready"),
        _listeners,
    ),
    _GATEWAY_API.rule(_GATEWAY_GROUPS, _ROUTES, _parents),
    _GATEWAY_API.rule(_GATEWAY_GROUPS, "BackendTLSPolicy XBackendTrafficPolicy", _ancestors),
    _GATEWAY_API.no_status(_GATEWAY_GROUPS, "ReferenceGrant"),
    _ISTIO.rule("install.istio.io", "IstioOperator", field("status", ["HEALTHY"])),
    _ISTIO.no_status(
        "networking.istio.io security.istio.io telemetry.istio.io extensions.istio.io",
        "*",
        _no_analysis_error,
    ),
)
