"""Health rules for the Argo projects, Flux, Flagger and the Operator Lifecycle Manager (OLM)."""

from applygate.checks import status, words
from applygate.checks.health import conditions
from applygate.checks.health.findings import CURRENT, HealthFinding, Subject, because, is_true, waiting
from applygate.checks.health.kind_rules import (
    Project,
    count,
    equals,
    fails_on,
    fails_on_reason,
    field,
    needs,
    needs_if_present,
    only_if,
    passes_if,
    version,
    waits_on,
)
from applygate.model.objects import dig

_ARGO = "argoproj.io"
_ARGO_ROLLOUTS = Project("Argo Rollouts")
_ARGO_WORKFLOWS = Project("Argo Workflows")
_ARGO_CD = Project("Argo CD")
_ARGO_EVENTS = Project("Argo Events")

_FLUX = Project("Flux")
_FLAGGER = Project("Flagger")
_OLM = Project("OLM")
_FLUX_READY = (conditions.stalled_or_reconciling, needs("Ready"))
_NOTIFICATION = "notification.toolkit.fluxcd.io"
_OPERATORS = "operators.coreos.com"


def _workload_seen(subject: Subject) -> HealthFinding | None:
    """Wait until a Rollout that takes its template from a Deployment has observed the latest template."""
    mark = dig(subject.body, "metadata", "annotations", "rollout.argoproj.io/workload-generation")
    wanted = status.integer(mark)
    seen = status.integer(subject.at("status.workloadObservedGeneration"))
    if wanted is None or seen is None or seen == wanted:
        return None
    return waiting(f"the status is from generation {seen} of its workload, not {wanted}")


def _promoted(subject: Subject) -> HealthFinding:
    """Wait until the new revision is promoted. This is for controllers too old to write a phase."""
    if subject.at("spec.paused") is True or subject.at("status.pauseConditions"):
        return waiting("the rollout is paused")
    if subject.at("spec.strategy.blueGreen") is not None:
        serving = subject.at("status.blueGreen.activeSelector")
    else:
        serving = subject.at("status.stableRS") or subject.at("status.canary.stableRS")
    if not serving or serving != subject.at("status.currentPodHash"):
        return waiting("the new revision is not promoted yet")
    return CURRENT


def _no_application_error(subject: Subject) -> HealthFinding | None:
    """Wait on an Application's error conditions, which have no `status` and exist only while true."""
    return next((because(each) for name, each in subject.conditions.items() if name.endswith("error")), None)


def _no_sync_running(subject: Subject) -> HealthFinding | None:
    if subject.at("status.operationState.phase") not in ("Running", "Terminating"):
        return None
    return waiting("a sync is under way", words.cause(subject.at("status.operationState")))


def _upgrade_awaits_approval(subject: Subject) -> bool:
    """Return whether an operator is installed, and only an upgrade waits for manual approval."""
    pending = dig(subject.conditions, "installplanpending", "reason") == "RequiresApproval"
    return pending and bool(subject.at("status.installedCSV"))


def _not_retrying(subject: Subject) -> HealthFinding | None:
    """Read OLM v1's Progressing, which stays True with the reason Succeeded once all is done."""
    entry = subject.conditions.get("progressing", {})
    return because(entry) if is_true(entry) and entry.get("reason") != "Succeeded" else None


RULES = (
    _ARGO_ROLLOUTS.rule(
        _ARGO,
        "Rollout",
        _workload_seen,
        # Degraded alone is not Failed: InvalidSpec is also reported for a Service that is not applied yet.
        waits_on("InvalidSpec"),
        fails_on_reason("Progressing", "RolloutAborted ProgressDeadlineExceeded"),
        field("phase", ["Healthy"], optional=True),
        only_if(
            equals("status.phase", None, ""),
            count("updatedReplicas", "spec.replicas", default=1),
            count("availableReplicas", "spec.replicas", default=1),
            _promoted,
        ),
        # After a promotion, the old Pods are kept for scaleDownDelaySeconds, which can be hours.
        despite="replicas Healthy Progressing",
    ),
    _ARGO_ROLLOUTS.rule(
        _ARGO, "AnalysisRun Experiment", field("phase", ["Successful"], ["Failed", "Error", "Inconclusive"])
    ),
    _ARGO_ROLLOUTS.no_status(_ARGO, "AnalysisTemplate ClusterAnalysisTemplate"),
    _ARGO_WORKFLOWS.rule(
        _ARGO,
        "Workflow",
        field("phase", ["Succeeded"], ["Failed", "Error"]),
        despite="MetricsError ArtifactGCError",
    ),
    _ARGO_WORKFLOWS.no_status(_ARGO, "CronWorkflow", waits_on("SpecError SubmissionError"), despite="phase"),
    _ARGO_WORKFLOWS.no_status(_ARGO, "WorkflowTemplate ClusterWorkflowTemplate WorkflowEventBinding"),
    _ARGO_CD.rule(
        _ARGO,
        "Application",
        _no_application_error,
        _no_sync_running,
        field("health.status", ["Healthy"]),
        field("sync.status", ["Synced"]),
    ),
    _ARGO_CD.rule(
        _ARGO, "ApplicationSet", waits_on("ErrorOccurred RolloutProgressing"), needs("ResourcesUpToDate")
    ),
    _ARGO_CD.no_status(_ARGO, "AppProject"),
    _ARGO_EVENTS.rule(
        _ARGO,
        "EventBus EventSource Sensor",
        needs_if_present("Configured SourcesProvided DependenciesProvided TriggersProvided"),
        needs("Deployed"),
    ),
    _FLUX.no_status("source.toolkit.fluxcd.io", "HelmRepository", when=equals("spec.type", "oci")),
    _FLUX.rule(_NOTIFICATION, "Alert Provider", *_FLUX_READY, when=version("v1beta1", "v1beta2")),
    _FLUX.no_status(_NOTIFICATION, "Alert Provider"),
    _FLUX.rule("*.toolkit.fluxcd.io", "*", *_FLUX_READY),
    # The phase Failed is not final: it stays until Flagger's next analysis notices the fixed release.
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
        # One is about every catalog in the cluster, and the other stays when an old plan is deleted.
        despite="CatalogSourcesUnhealthy InstallPlanMissing",
    ),
    # OLM moves a failed version back to Pending once its requirements are met.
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
