"""Projects that deliver software: Flux, Flagger and the Operator Lifecycle Manager."""

from applygate.checks.health import conditions
from applygate.checks.health.entries import (
    Project,
    equals,
    fails_on,
    fails_on_reason,
    field,
    needs,
    passes_if,
    version,
    waits_on,
)
from applygate.checks.health.findings import Finding, Subject, because, is_true
from applygate.model.objects import dig

_FLUX = Project("Flux")
_FLAGGER = Project("Flagger")
_OLM = Project("OLM")
_FLUX_READY = (conditions.stalled_or_reconciling, needs("Ready"))
_NOTIFICATION = "notification.toolkit.fluxcd.io"
_OPERATORS = "operators.coreos.com"


def _upgrade_awaits_approval(subject: Subject) -> bool:
    """Whether an operator is installed, and only a newer version of it waits for a person."""
    pending = dig(subject.conditions, "installplanpending", "reason") == "RequiresApproval"
    return pending and bool(subject.at("status.installedCSV"))


def _not_retrying(subject: Subject) -> Finding | None:
    """Read OLM v1's Progressing, which stays True with the reason Succeeded once all is done."""
    entry = subject.conditions.get("progressing", {})
    return because(entry) if is_true(entry) and entry.get("reason") != "Succeeded" else None


ENTRIES = (
    _FLUX.no_status(
        "source.toolkit.fluxcd.io", "HelmRepository", conditions.judge, when=equals("spec.type", "oci")
    ),
    _FLUX.rule(_NOTIFICATION, "Alert Provider", *_FLUX_READY, when=version("v1beta1", "v1beta2")),
    _FLUX.no_status(_NOTIFICATION, "Alert Provider"),
    _FLUX.rule("*.toolkit.fluxcd.io", "*", *_FLUX_READY),
    # Failed is not final here: it stays until Flagger's next round notices the release that fixes it.
    _FLAGGER.rule("flagger.app", "Canary", field("phase", ["Initialized", "Succeeded"])),
    _FLAGGER.no_status("flagger.app", "MetricTemplate AlertProvider"),
    _OLM.rule(
        _OPERATORS,
        "Subscription",
        fails_on("InstallPlanFailed"),
        waits_on("ResolutionFailed BundleUnpackFailed"),
        passes_if(_upgrade_awaits_approval, "installed; an upgrade waits for approval"),
        waits_on("InstallPlanPending"),
        field("state", ["AtLatestKnown"]),
    ),
    # OLM takes a failed version back to Pending once its needs are met.
    _OLM.rule(_OPERATORS, "ClusterServiceVersion", field("phase", ["Succeeded"])),
    _OLM.rule(_OPERATORS, "InstallPlan", field("phase", ["Complete"], ["Failed"])),
    _OLM.rule(_OPERATORS, "CatalogSource", field("connectionState.lastObservedState", ["READY"])),
    _OLM.no_status(_OPERATORS, "OperatorGroup OperatorCondition OLMConfig"),
    _OLM.rule(
        "olm.operatorframework.io",
        "ClusterExtension",
        fails_on_reason("Progressing", "Blocked"),
        _not_retrying,
        needs("Installed"),
    ),
    _OLM.rule("olm.operatorframework.io", "ClusterCatalog", _not_retrying, needs("Serving")),
)
