"""Which rollouts are hopeless, which Pods may be deleted, and what Warning Events and sidecars explain."""

import pytest

from applygate.checks.health import causes, rollouts
from tests.support import manifests as m

EXITED = {"terminated": {"exitCode": 3}}
RUNNING = {"running": {}}


def waiting(reason):
    return {"waiting": {"reason": reason}}


CRASH = waiting("CrashLoopBackOff")


def owned(body, uid, owner=None):
    body["metadata"] |= {"uid": uid, "generation": 1, "ownerReferences": [{"uid": owner}]}
    return body


def pod(state, restarts=0, owner="db", name="db-0", revision="new", ready=False, phase="Running"):
    container = {"name": "app", "state": state, "restartCount": restarts, "ready": ready}
    status = {
        "phase": phase,
        "conditions": [{"type": "Ready", "status": str(ready)}],
        "containerStatuses": [container | ({"lastState": EXITED} if restarts else {})],
    }
    labels = {"controller-revision-hash": revision, "pod-template-generation": revision}
    return owned(m.obj("v1", "Pod", name, labels=labels, status=status), name, owner)


def workload(kind, **spec):
    notes = {"deprecated.daemonset.template.generation": "new"}
    status = {"observedGeneration": 1, "updateRevision": "new"}
    return owned(m.deployment("db", "app:2", kind=kind, spec=spec, notes=notes, status=status), "db")


def replica_set(uid, image):
    body = m.deployment(uid, kind="ReplicaSet", spec={"template": m.template("db", image)})
    body["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = uid
    return owned(body, uid, "db")


def warning(reason, uid="db-0"):
    return {"type": "Warning", "reason": reason, "message": "why", "involvedObject": {"uid": uid}}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
@pytest.mark.parametrize(
    ("pods", "hopeless"),
    [
        ([(CRASH, 5, "new")], True),
        ([(EXITED, 5, "new")], True),
        ([(CRASH, 5, "new"), (RUNNING, 0, "old")], True),
        ([(waiting("InvalidImageName"), 0, "new"), (RUNNING, 0, "new")], True),
        ([(CRASH, 4, "new")], False),
        ([(CRASH, 9, "old")], False),
        ([(CRASH, 9, "new"), (RUNNING, 0, "new")], False),
        ([(waiting("InvalidImageName"), 0, "old")], False),
        ([(waiting("ImagePullBackOff"), 0, "new")], False),
    ],
)
def test_only_pods_of_the_current_template_make_a_rollout_hopeless(kind, pods, hopeless):
    made = [
        pod(
            state,
            restarts,
            revision if kind == "Deployment" else "db",
            revision=revision,
            ready=state == RUNNING,
        )
        for state, restarts, revision in pods
    ]
    body = workload(kind)
    replica_sets = [replica_set("old", "app:1"), replica_set("new", "app:2")]
    assert bool(rollouts.hopeless_pod(body, made, replica_sets)) == hopeless
    body["metadata"]["generation"] = 2
    assert not rollouts.hopeless_pod(body, made, replica_sets)


def test_a_job_is_left_to_its_backoff_limit_unless_its_image_has_no_name():
    job = owned(m.job("db"), "db")
    assert not rollouts.hopeless_pod(job, [pod(CRASH, 9)], [])
    assert rollouts.hopeless_pod(job, [pod(waiting("InvalidImageName"))], [])


OLD = pod(CRASH, 1, revision="old")
CREATING = pod(waiting("ContainerCreating"), revision="old", phase="Pending")


@pytest.mark.parametrize(
    ("spec", "pods", "events", "deleted"),
    [
        ({}, [OLD], [], True),
        ({}, [CREATING], [warning("FailedMount")], True),
        ({}, [CREATING], [warning("FailedMount", "an earlier db-0")], False),
        ({}, [pod(RUNNING, revision="old")], [warning("Unhealthy")], False),
        ({}, [pod(CRASH, 1)], [], False),
        ({}, [pod(CRASH, 1, owner="other", revision="old")], [], False),
        ({"replicas": 2}, [OLD, pod(RUNNING, name="db-1")], [], False),
        ({"replicas": 0}, [OLD], [], False),
        ({"updateStrategy": {"type": "OnDelete"}}, [OLD], [], False),
        ({"updateStrategy": {"rollingUpdate": {"partition": 1}}}, [OLD], [], False),
    ],
)
def test_only_a_broken_pod_that_the_rollout_would_replace_is_deleted(spec, pods, events, deleted):
    assert bool(rollouts.replaceable_pod(workload("StatefulSet", **spec), pods, events)) == deleted


@pytest.mark.parametrize(
    ("subject", "said"),
    [(CREATING, "FailedMount: why"), (pod(RUNNING), "Unhealthy: why"), (pod(RUNNING, ready=True), None)],
)
def test_a_warning_counts_only_for_the_stage_that_a_pod_is_in(subject, said):
    assert causes.explain(subject, [], [warning("FailedMount"), warning("Unhealthy")]) == said


def with_sidecar(body, state):
    body["spec"] = {
        "restartPolicy": "Never",
        "initContainers": [{"name": "proxy", "restartPolicy": "Always"}],
    }
    body["status"]["initContainerStatuses"] = [{"name": "proxy", "state": state}]
    return body


@pytest.mark.parametrize("phase", ["Running", "Failed"])
def test_a_stopped_sidecar_is_not_blamed(phase):
    ended = with_sidecar(pod(EXITED, phase=phase), {"terminated": {"exitCode": 143}})
    assert causes.pod_trouble(ended) == "container app exited with code 3"
    assert [each["name"] for each in causes.crashed_containers(ended)] == ["app"]


def test_a_sidecar_is_blamed_for_its_own_crash_but_is_no_work_to_wait_for():
    assert "proxy is in CrashLoopBackOff" in causes.pod_trouble(with_sidecar(pod(RUNNING), CRASH))
    assert causes.cannot_start(m.job("db"), [with_sidecar(pod(waiting("ErrImagePull")), RUNNING)], [])
    assert not causes.cannot_start(m.job("db"), [with_sidecar(pod(RUNNING), CRASH)], [])
