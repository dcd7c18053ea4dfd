"""Argo Rollouts, Workflows, CD and Events, which share one API group."""

from applygate.checks import status, words
from applygate.checks.health.entries import (
    Project,
    count,
    equals,
    fails_on_reason,
    field,
    holds,
    needs,
    only_if,
    waits_on,
)
from applygate.checks.health.findings import CURRENT, Finding, Subject, because, waiting
from applygate.model.objects import dig

_GROUP = "argoproj.io"
_ROLLOUTS = Project("Argo Rollouts")
_WORKFLOWS = Project("Argo Workflows")
_CD = Project("Argo CD")
_EVENTS = Project("Argo Events")


def _workload_seen(subject: Subject) -> Finding | None:
    """Wait until a Rollout that takes its template from a Deployment has caught up with it."""
    mark = dig(subject.body, "metadata", "annotations", "rollout.argoproj.io/workload-generation")
    wanted = status.integer(mark)
    seen = status.integer(subject.at("status.workloadObservedGeneration"))
    if wanted is None or seen is None or seen == wanted:
        return None
    return waiting(f"the status is from generation {seen} of its workload, not {wanted}")


def _promoted(subject: Subject) -> Finding:
    """Wait until the new Pods are the ones that serve, for a controller too old to write a phase."""
    if subject.at("spec.paused") is True or subject.at("status.pauseConditions"):
        return waiting("the rollout is paused")
    if subject.at("spec.strategy.blueGreen") is not None:
        serving = subject.at("status.blueGreen.activeSelector")
    else:
        serving = subject.at("status.stableRS") or subject.at("status.canary.stableRS")
    if not serving or serving != subject.at("status.currentPodHash"):
        return waiting("the new revision is not promoted yet")
    return CURRENT


def _no_application_error(subject: Subject) -> Finding | None:
    """Wait on an Application's conditions, which have no status: each is there only while it holds."""
    return next((because(each) for name, each in subject.conditions.items() if name.endswith("error")), None)


def _no_sync_running(subject: Subject) -> Finding | None:
    if subject.at("status.operationState.phase") not in ("Running", "Terminating"):
        return None
    return waiting("a sync is under way", words.cause(subject.at("status.operationState")))


ENTRIES = (
    _ROLLOUTS.rule(
        _GROUP,
        "Rollout",
        _workload_seen,
        # Degraded alone is not final: InvalidSpec also stands for a Service that is yet to be applied.
        waits_on("InvalidSpec"),
        fails_on_reason("Progressing", "RolloutAborted ProgressDeadlineExceeded"),
        field("phase", ["Healthy"], optional=True),
        only_if(
            equals("status.phase", None, ""),
            count("updatedReplicas", "spec.replicas", default=1),
            count("availableReplicas", "spec.replicas", default=1),
            _promoted,
        ),
    ),
    _ROLLOUTS.rule(
        _GROUP, "AnalysisRun Experiment", field("phase", ["Successful"], ["Failed", "Error", "Inconclusive"])
    ),
    _ROLLOUTS.no_status(_GROUP, "AnalysisTemplate ClusterAnalysisTemplate"),
    _WORKFLOWS.rule(_GROUP, "Workflow", field("phase", ["Succeeded"], ["Failed", "Error"])),
    _WORKFLOWS.no_status(_GROUP, "CronWorkflow", waits_on("SpecError SubmissionError")),
    _WORKFLOWS.no_status(_GROUP, "WorkflowTemplate ClusterWorkflowTemplate WorkflowEventBinding"),
    _CD.rule(
        _GROUP,
        "Application",
        _no_application_error,
        _no_sync_running,
        field("health.status", ["Healthy"]),
        field("sync.status", ["Synced"]),
    ),
    _CD.rule(
        _GROUP, "ApplicationSet", waits_on("ErrorOccurred RolloutProgressing"), needs("ResourcesUpToDate")
    ),
    _CD.no_status(_GROUP, "AppProject"),
    _EVENTS.rule(
        _GROUP,
        "EventBus EventSource Sensor",
        holds("Configured SourcesProvided DependenciesProvided TriggersProvided"),
        needs("Deployed"),
    ),
)
