"""Health rules for Knative, KEDA, Spark and KubeVirt."""

from applygate.checks import words
from applygate.checks.health.findings import CURRENT, HealthFinding, Subject, waiting
from applygate.checks.health.kind_rules import (
    Project,
    equals,
    field,
    needs,
    needs_if_present,
    only_if,
    passes_if,
    waits_on,
)

_KNATIVE = Project("Knative")
_KEDA = Project("KEDA")
_SPARK = Project("Spark")
_KUBEVIRT = Project("KubeVirt")
_KNATIVE_GROUPS = (
    "serving.knative.dev eventing.knative.dev messaging.knative.dev sources.knative.dev flows.knative.dev "
    "sinks.knative.dev operator.knative.dev"
)


def _spark_application(subject: Subject) -> HealthFinding | None:
    """Accept an application that has completed, or that runs and may be a stream which never ends."""
    if subject.at("status.applicationState.state") != "RUNNING":
        return field("applicationState.state", ["COMPLETED"], ["FAILED"])(subject)
    if subject.at("spec.restartPolicy.type") == "Never":
        return waiting("running, and not finished yet")
    executors = subject.at("status.executorState")
    if isinstance(executors, dict) and "RUNNING" in executors.values():
        return CURRENT
    return waiting("the driver runs, but no executor does yet")


def _stopped_as_asked(subject: Subject) -> bool:
    asked = subject.at("spec.running") is False or subject.at("spec.runStrategy") in ("Halted", "Manual")
    return asked and subject.at("status.printableStatus") == "Stopped"


def _data_volume(subject: Subject) -> HealthFinding | None:
    phase = subject.at("status.phase")
    if phase in ("WaitForFirstConsumer", "PendingPopulation"):
        return waiting(f"phase is {phase}", "it is filled once it has a user, so apply that in the same wave")
    found = field("phase", ["Succeeded"], ["Failed"])(subject)
    cause = words.cause(subject.conditions.get("running"))
    if found and found.state != "Current":
        return found._replace(message=words.join(found.message, cause))
    return found


RULES = (
    _KNATIVE.no_status("eventing.knative.dev", "EventType", needs_if_present("Ready")),
    # Ready=False is not final: a Revision turns ready once its image or its Secret is there.
    _KNATIVE.rule(_KNATIVE_GROUPS, "*", needs("Ready")),
    # Active=False only means that there is nothing to scale for.
    _KEDA.rule("keda.sh", "ScaledObject ScaledJob", needs("Ready"), waits_on("Fallback")),
    _KEDA.no_status("keda.sh", "TriggerAuthentication ClusterTriggerAuthentication"),
    _SPARK.rule("sparkoperator.k8s.io", "SparkApplication", _spark_application),
    _SPARK.rule(
        "sparkoperator.k8s.io",
        "ScheduledSparkApplication",
        field("scheduleState", ["Scheduled"], ["FailedValidation"]),
    ),
    _KUBEVIRT.rule(
        "kubevirt.io",
        "VirtualMachine",
        waits_on("Failure"),
        passes_if(_stopped_as_asked, "stopped, as its spec asks"),
        field("printableStatus", ["Running", "Migrating"], optional=True),
        needs("Ready"),
    ),
    _KUBEVIRT.rule(
        "kubevirt.io",
        "VirtualMachineInstance",
        field("phase", ["Running", "Succeeded"], ["Failed"]),
        only_if(equals("status.phase", "Running"), needs("Ready")),
        despite="Ready",
    ),
    _KUBEVIRT.rule(
        "kubevirt.io", "VirtualMachineInstanceMigration", field("phase", ["Succeeded"], ["Failed"])
    ),
    _KUBEVIRT.rule("kubevirt.io cdi.kubevirt.io", "KubeVirt CDI", field("phase", ["Deployed"])),
    _KUBEVIRT.rule("cdi.kubevirt.io", "DataVolume", _data_volume),
    _KUBEVIRT.no_status("instancetype.kubevirt.io", "*"),
)
