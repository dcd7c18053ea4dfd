"""Health of kinds that have no rule of their own."""

import time

import pytest

from applygate.checks import health
from tests.unit.checks.samples import verdict
from tests.unit.checks.statuses import conditions as c
from tests.unit.checks.statuses import resource

WIDGET = "example.com/Widget"
WARNED = {"typeChecking": {"expressionWarnings": [{"warning": "undefined field"}]}}


def log(*types):
    entries = [
        {"type": name, "status": "True", "lastTransitionTime": f"2030-01-0{day}T00:00:00Z"}
        for day, name in enumerate(types, 1)
    ]
    return {"conditions": entries}


def phases(*words):
    return [{"phase": word} for word in words]


# fmt: off
HEALTHY = [
    c("Ready BackupFailed FooReady=False"), c("Available Degraded=False UpdateAvailable=False"),
    c("Available Progressing=True/NewReplicaSetAvailable"), c("Ready Progressing"), c("Ready@2 Degraded@1"),
    c("Available MetricsReady=False/MetricsDisabled"), c("Succeeded Running=False"), c("Ready=False Ready"),
    c("Created@1 Synced@2"), c("Available@2 StorageReady@1"), log("Creating", "Failed", "Ready"),
    {"conditions": {"Ready": {"status": "True"}}}, {"conditions": [{"type": "ready", "status": True}]},
    *phases("Running", "HEALTHY", "up_to_date", "CloningComplete", "NoErrors"), "Running",
    {"health": {"status": "ok"}}, {"clusterState": "green"}, {"ready": True, "lastError": "old"},
    {"ready": "3/3"}, {"replicas": 2, "readyReplicas": 2}, {"phase": "Running", "backupStatus": "Failed"},
    {"members": [c("Ready")], "history": [c("Ready=False")]}, c("Ready") | {"members": [c("Ready=False")]},
    {"state": "ok", "tls": {"health": "NotConfigured"}},
    {"desiredNumberScheduled": 2, "numberReady": 2, "currentNumberScheduled": 2, "numberMisscheduled": 0},
    {"replicas": 3, "readyReplicas": 3, "updatedReplicas": 1, "expectedUpdatedReplicas": 1},
    {"replicas": 2, "readyReplicas": 2, "currentReplicas": 0}, {"replicas": 0, "readyReplicas": 0},
    {"expectedPods": 3, "desiredHealthy": 2, "currentHealthy": 2}, {"state": "ok", "robustness": "unknown"},
    c("Available") | {"canary": {"replicas": 1, "readyReplicas": 0}}, c("Synced OrphanedWarning"),
]
UNREADY = {
    "conditions": [
        c("Available=False"), c("Accepted Programmed=Unknown"), c("DatabaseReady=False"), c("NotReady"),
        c("Ready Degraded"), c("Ready Synced=False"), c("Ready Upgrading"), c("InstallFailed"),
        c("Available Progressing"), c("Ready Progressing=True/RollingUpdate"), c("Running=False"),
        c("Available Progressing=False/ProgressDeadlineExceeded"), c("Complete=True/JobFailed"),
        c("Ready Ready=False"), log("Ready", "Failed"), log("Degraded", "Ready"),
        {"conditions": {"ready": False}}, {"conditions": [{"type": "SyncError"}]},
        {"conditions": [{"type": "Running", "status": "True", "message": "Running reconciliation"}]},
        {"conditions": [{"type": "Running", "status": "True", "reason": "Running", "ansibleResult": {}}]},
    ],
    "phase": [
        *phases("Failed", "CREATE_IN_PROGRESS", "not ready", "NotFound", "Rebalancing", "PartiallyReady"),
        "Pending", {"State": "error"}, {"health": {"status": "Degraded"}}, {"sync": {"status": "OutOfSync"}},
        {"phase": "Running", "db": {"health": "red"}}, c("Ready") | {"phase": "Updating"},
        {"phase": "Running", "widgetStatus": "Failed"}, {"state": "attached", "robustness": "degraded"},
        {"lifecycleState": "ROLLED_BACK"}, {"jobStatus": {"state": "CREATED"}}, {"phase": "CrashLoopBackOff"},
    ],
    "nested conditions": [{"parents": [c("Accepted"), c("Accepted=False")]}, {"db": c("Stalled")}],
    "nested phases": [{"statuses": {"east": {"state": "Rejected"}}}, {"members": [{"ready": False}]}],
    "nested replicas": [
        {"agent": {"desired": 3, "ready": 3, "upToDate": 1}},
        {"state": "ready", "replsets": {"rs0": {"size": 3, "ready": 2}}},
    ],
    "flags": [{"ready": False}, {"is_ready": "False"}, {"ready": "1/3"}],
    "errors": [{"error": "no such bucket"}, {"phase": "Active", "errors": [{"message": "denied"}]}],
    "replicas": [
        {"replicas": 3, "readyReplicas": 2}, {"replicas": 3, "updatedReplicas": 3},
        {"unavailableReplicas": 1, "replicas": 1}, c("Ready") | {"desiredReplicas": 2, "updatedReplicas": 1},
        {"desiredNumberScheduled": 5, "numberAvailable": 3}, {"instances": 3, "readyInstances": 2},
        {"desiredNumberScheduled": 5, "numberReady": 5, "updatedNumberScheduled": 3}, {"readyReplicas": 0},
        {"matchedPods": 2, "updatedPods": 2, "readyPods": 1}, {"size": 3, "ready": 1},
        {"desiredWorkerReplicas": 2, "readyWorkerReplicas": 1}, {"expectedNodes": 2, "availableNodes": 1},
        {"replicas": 2, "readyReplicas": 2, "updatedReplicas": 2, "updatedReadyReplicas": 1},
    ],
}
NO_SIGNAL = [
    {"url": "a"}, {"observedGeneration": 2}, {"phase": "Blue"}, {"error": "", "id": 1}, {"replicas": 1},
    c("Sunny=False"), c("Degraded=False"), c("Initialized"), {"desiredState": "Stopped"},
    {"total": 256, "available": 3}, {"totalBytes": 9, "availableBytes": 1}, {"startTime": "2030"},
]
# fmt: on
NOT_READY = [(rule, status) for rule, statuses in UNREADY.items() for status in statuses]
BODIES = [resource(WIDGET, each) for each in (*HEALTHY, *NO_SIGNAL, *(status for _, status in NOT_READY))]


def assess(status, name=WIDGET, spec=None, **metadata):
    return health.assess(resource(name, status, spec, **metadata), 0, health.StatusSigns(printed=True))


@pytest.mark.parametrize("status", HEALTHY, ids=str)
def test_a_good_signal_is_current(status):
    assert assess(status) == health.Health("Current")


@pytest.mark.parametrize(("rule", "status"), NOT_READY, ids=str)
def test_a_bad_signal_waits_and_never_fails(rule, status):
    found = assess(status)
    assert (found.state, found.rule) == ("InProgress", f"general: {rule}") and found.message


@pytest.mark.parametrize("status", NO_SIGNAL, ids=str)
def test_no_signal_is_current_but_not_judged(status):
    found = assess(status)
    assert (found, found.rule) == (health.Health("Current", judged=False), "none")


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ({"phase": "Failed", "message": "no\ndisk"}, "phase is Failed: no disk"),
        (c("Available=False Degraded=True/DiskFull"), "Degraded=True: DiskFull"),
        ({"members": [{"name": "a"} | c("Ready=False/Lost")]}, "members[a]: Ready=False: Lost"),
        ({"readyReplicas": 1}, "1 of 3 replicas ready"),
        ({"readyInstances": 1}, "1 of 3 instances ready"),
    ],
)
def test_a_message_gives_the_place_and_the_cause(status, message):
    assert assess(status, spec={"replicas": 3}).message == message


def test_a_state_that_the_spec_asks_for_holds_nothing_up():
    assert assess({"phase": "STOPPED"}, spec={"desiredState": "Stopped"}).state == "Current"
    assert assess({"phase": "STOPPED"}, spec={"desiredState": "Running"}).state == "InProgress"


@pytest.mark.parametrize(
    "status",
    [
        {"jobStatus": "SUCCEEDED", "jobDeploymentStatus": "Running", "startTime": "2030"},
        {"startTime": "2030", "completionTime": "2031"},
        {"phase": "completed", "desired": 3, "ready": 0},
        c("Created Running=False Succeeded"),
        c("Created Finished"),
    ],
    ids=str,
)
def test_a_job_that_has_ended_is_current(status):
    assert assess(status, "example.com/TrainingJob").state == "Current"


@pytest.mark.parametrize(
    "status",
    [
        *phases("Running", "Scheduled", "Started"),
        c("Created Running"),
        {"jobStatus": "ClusterCreated"},
        {"jobStatus": "RUNNING", "uploadStatus": "Complete"},
        {"jobDeploymentStatus": "Running", "clusterStatus": {"state": "ready"}},
        {"active": 2},
        {"startTime": "2030"},
    ],
    ids=str,
)
def test_a_kind_that_runs_to_an_end_must_finish(status):
    assert assess(status, "example.com/TrainingJob").state == "InProgress"
    assert assess(status, "example.com/TrainingJob", {"schedule": "@daily"}).state == "Current"


@pytest.mark.parametrize(
    "status", [c("Available@1"), c("Ready Synced@1"), c("Stalled@1"), {"parents": [c("Accepted@1")]}]
)
def test_a_deciding_condition_of_an_earlier_generation_is_stale(status):
    body = resource(WIDGET, status)
    assert verdict("healthy", body).reason == "StaleStatus"
    assert verdict("healthy", body, ignore_observed_generation=True).reason in ("Met", "CheckFailed")


def test_a_lagging_status_hides_no_cause_and_passes_nothing():
    def lagging(written):
        return verdict("healthy", resource(WIDGET, c(written) | {"observedGeneration": 1}))

    fresh, undated = lagging("Ready=False/NoSource@2"), lagging("Ready=False/NoSource")
    assert (fresh.reason, undated.reason) == ("ValueDiffers", "StaleStatus")
    assert "NoSource" in fresh.message and "NoSource" in undated.message
    assert lagging("Ready@2").reason == lagging("Stalled").reason == "StaleStatus"


@pytest.mark.parametrize("status", [None, c("Ready@1"), c("Ready=False")])
def test_an_object_that_waits_says_that_it_is_suspended(status):
    assert "suspended by spec.suspend" in assess(status, spec={"suspend": True}).message
    assert "crossplane.io/paused" in assess(status, annotations={"crossplane.io/paused": "true"}).message
    assert "suspended" not in assess(status, spec={"suspend": False}).message


@pytest.mark.parametrize("status", [None, {}, {"conditions": [], "phase": ""}])
@pytest.mark.parametrize("name", [WIDGET, "applygate.dev/WaitGate"])
def test_an_expected_status_is_awaited_without_a_deadline(name, status):
    found = assess(status, name, creationTimestamp="1969-01-01T00:00:00Z")  # a year before `now`
    assert (found.state, found.recheck_at, found.rule) == ("InProgress", None, "no status")


@pytest.mark.parametrize(
    ("name", "status", "judged"),
    [
        ("batch/CronJob", None, True),
        ("policy/PodDisruptionBudget", c("DisruptionAllowed=False") | {"observedGeneration": 2}, True),
        ("flowcontrol.apiserver.k8s.io/FlowSchema", c("Dangling=False Degraded"), True),
        ("rbac.authorization.k8s.io/Role", None, True),
        ("applygate.dev/ManifestSet", c("Ready Degraded Healthy=False") | {"phase": "Failed"}, True),
        ("autoscaling/HorizontalPodAutoscaler", c("AbleToScale ScalingActive=False"), True),
        ("autoscaling/HorizontalPodAutoscaler", {"desiredReplicas": 0}, False),
        ("networking.k8s.io/Ingress", {"loadBalancer": {}}, False),
        ("networking.k8s.io/Ingress", {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}, True),
        ("resource.k8s.io/ResourceClaim", None, False),
        ("admissionregistration.k8s.io/ValidatingAdmissionPolicy", {"typeChecking": {}}, True),
        ("admissionregistration.k8s.io/ValidatingAdmissionPolicy", WARNED, False),
    ],
)
def test_the_general_rules_leave_built_in_kinds_and_our_own_alone(name, status, judged):
    assert assess(status, name) == health.Health("Current", judged=judged)


@pytest.mark.parametrize(
    ("status", "named"),
    [
        ({"observedGeneration": 1}, True),
        (c("Ready Synced@2"), True),
        ({"parents": [c("Accepted@2")]}, True),
        (c("Ready Sunny@2"), False),
        ({"observedGeneration": "8575574967"}, False),
    ],
)
def test_only_a_status_that_names_no_generation_may_lag_unseen(status, named):
    assert health.lacks_observed_generation(resource(WIDGET, status)) is not named
    assert not health.lacks_observed_generation(resource(WIDGET, None))


def test_the_time_taken_grows_no_faster_than_the_object():
    many = [f"Part{number}" for number in range(5_000)]
    parents = [{"parentRef": {"name": name}} | c("Accepted") for name in many]
    spec = {"parentRefs": [{"name": name} for name in many]}
    started = time.process_time()
    assert assess(c("Available", *many) | {"parents": parents}).state == "Current"
    assert assess({"parents": parents}, "gateway.networking.k8s.io/HTTPRoute", spec).state == "Current"
    assert time.process_time() - started < 3  # A search of each list for each entry would take far longer.
