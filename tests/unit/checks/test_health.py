import copy

import pytest
from hypothesis import given, settings

from applygate.checks import health, words
from applygate.checks.health import causes
from applygate.model.objects import dig
from tests.unit.checks import samples

CASES = {case["id"]: case for case in samples.cases("health")}


def sample(name):
    return copy.deepcopy(CASES[name]["object"])


def pod(name="p", created="2030-01-01T00:00:00Z", phase="Pending", **container):
    status = {"phase": phase, "containerStatuses": [{"name": "web", "image": "shop:9", **container}]}
    metadata = {"name": name, "creationTimestamp": created}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status}


CRASHING = pod(
    phase="Running",
    state={"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 40s"}},
    lastState={"terminated": {"exitCode": 3, "reason": "Error", "message": "no\ndatabase"}},
)
UNPULLABLE = pod(
    "q", "2030-01-02T00:00:00Z", state={"waiting": {"reason": "ErrImagePull", "message": "denied"}}
)


@pytest.mark.parametrize("case", CASES.values(), ids=samples.case_id)
def test_case(case):
    found = health.assess(case["object"], now=2e9)
    assert found.state == case["state"]
    assert bool(found.message) == (found.state != "Current")


@pytest.mark.parametrize("status", [None, {"observedGeneration": 1}, {"conditions": []}, {"synced": True}])
def test_no_timer_ends_the_wait_for_a_verdict_that_the_crd_declares(status):
    body = samples.widget(status)
    body["metadata"]["creationTimestamp"] = "1970-01-01T00:01:40Z"
    signs = health.StatusSigns(verdict=True)
    early, late = (health.assess(body, now, signs) for now in (129, 1e9))
    assert (early.state, early.recheck_at, early.awaits_status) == ("InProgress", 130, True)
    assert (late.state, late.recheck_at, late.awaits_status) == ("InProgress", None, True)
    assert "health: Skip" in late.message and "Skip" not in early.message
    assert samples.verdict("healthy", body, now=129, signs=signs).recheck_at == 130
    passed = samples.verdict("healthy", body, signs=signs, has_passed=True)
    assert (passed.state, passed.judged) == ("Met", False) and "not judged" in passed.message
    assert health.assess(body, 129).state == "Current"
    assert health.assess(body | {"status": {"phase": "Ready"}}, 129, signs) == health.Health("Current")


def test_a_pod_that_never_restarts_must_finish():
    body = sample("pod-ready") | {"spec": {"restartPolicy": "Never"}}
    assert health.assess(body, 0).state == "InProgress"


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("job-complete", "Succeeded"),
        ("job-failed", "Failed"),
        ("job-retrying", None),
        ("pod-succeeded", "Succeeded"),
        ("pod-failed", "Failed"),
        ("pod-crash-loop", None),
        ("pvc-lost", None),
    ],
)
def test_finished(name, outcome):
    assert health.finished(sample(name)) == outcome


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("replicaset-cannot-create", "FailedCreate: over quota"),
        ("job-failed", "BackoffLimitExceeded"),
        ("pod-unschedulable", "Unschedulable"),
        ("pvc-pending", "applygate.dev/health: Skip"),
        ("apiservice-unavailable", "MissingEndpoints"),
    ],
)
def test_messages_use_the_clusters_words(name, phrase):
    assert phrase in health.assess(sample(name), 0).message


def test_the_newest_troubled_pod_explains():
    body = sample("deployment-just-created")
    assert causes.explain(body, [CRASHING], []) == (
        "Pod p: container web is in CrashLoopBackOff: exited with code 3 (Error): no database"
    )
    for pods in ([CRASHING, UNPULLABLE], [UNPULLABLE, CRASHING]):
        assert (
            causes.explain(body, pods, [])
            == "Pod q: container web cannot start: ErrImagePull: denied (image shop:9)"
        )


def test_a_failed_pod_explains_a_job_but_not_a_deployment():
    failed = pod(phase="Failed", state={"terminated": {"exitCode": 137, "reason": "OOMKilled"}})
    assert "137 (OOMKilled)" in causes.explain(sample("job-failed"), [failed], [])
    assert causes.explain(sample("deployment-just-created"), [failed], []) is None


def test_without_pods_the_newest_refusal_of_this_workload_explains():
    def event(owner, time):
        about = {"kind": "ReplicaSet", "name": owner}
        refusal = {"type": "Warning", "reason": "FailedCreate"}
        return refusal | {"involvedObject": about, "lastTimestamp": time, "message": time}

    events = [event("sample-5d", "2031"), event("sample-6f", "2030"), event("sample-two-7c", "2032")]
    assert causes.explain(sample("deployment-just-created"), [], events) == "FailedCreate: 2031"
    assert causes.explain(sample("job-running"), [], events) is None


def test_cannot_start_needs_every_unfinished_pod_stuck():
    done, starting = sample("pod-succeeded"), pod(state={"waiting": {"reason": "ContainerCreating"}})
    half = copy.deepcopy(UNPULLABLE)
    half["status"]["containerStatuses"].append({"name": "side", "state": {"running": {}}})
    job = sample("job-running")
    assert causes.cannot_start(job, [CRASHING, UNPULLABLE, done, sample("pod-unschedulable")], [])
    assert not any(causes.cannot_start(job, pods, []) for pods in ([], [done], [CRASHING, starting], [half]))


def test_only_workloads_have_a_pod_selector():
    spec = {"spec": {"selector": {"matchLabels": {"a": "b"}}}}
    assert causes.pod_selector(sample("job-running") | spec) == {"matchLabels": {"a": "b"}}
    assert causes.pod_selector(sample("service-cluster-ip") | spec) is None


@settings(derandomize=True, max_examples=25, deadline=None)
@given(samples.json_values)
def test_any_value_in_any_place_still_gives_a_one_line_answer(value):
    for body in (*map(sample, CASES), copy.deepcopy(CRASHING), copy.deepcopy(UNPULLABLE)):
        for *path, key in list(samples.places(body))[1:]:
            holder = dig(body, *path)
            kept, holder[key] = holder[key], value
            message = health.assess(body, 0, health.StatusSigns(verdict=True)).message
            assert message.isprintable() and len(message) <= words.LIMIT
            assert (causes.explain(body, [body], [body]) or "").isprintable()
            holder[key] = kept
