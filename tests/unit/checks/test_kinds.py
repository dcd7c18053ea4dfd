"""Built-in kinds whose status alone would mislead."""

import pytest

from applygate.checks import health
from applygate.model import times
from tests.support import manifests as m

T = 1_900_000_000


def timed_out(at, **writers):
    body = m.deployment("web", spec={"progressDeadlineSeconds": 60})
    body["metadata"]["managedFields"] = [
        {"time": times.stamp(moment), "fieldsV1": {"f:spec": {f"f:{field}": {".": {}}}}}
        for field, moment in writers.items()
    ]
    failure = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    return body | {"status": {"conditions": [failure | {"lastUpdateTime": times.stamp(at)}]}}


@pytest.mark.parametrize("writers", [{}, {"template": T - 60}, {"template": T - 60, "replicas": T + 5}])
def test_a_deadline_that_passed_after_the_template_was_written_fails_it(writers):
    assert health.assess(timed_out(T, **writers), T + 10).state == "Failed"


@pytest.mark.parametrize("later", [0, 30])
def test_a_template_that_was_written_since_gets_a_deadline_of_its_own(later):
    body = timed_out(T, template=T + later)
    waiting = health.assess(body, T + later + 59)
    assert (waiting.state, waiting.recheck_at) == ("InProgress", T + later + 60)
    assert health.assess(body, waiting.recheck_at).state == "Failed"


@pytest.mark.parametrize(("available", "state"), [(1, "InProgress"), (2, "Current")])
def test_a_stateful_set_waits_for_min_ready_seconds(available, state):
    counts = dict.fromkeys(("replicas", "readyReplicas", "currentReplicas", "updatedReplicas"), 2)
    body = m.deployment("db", replicas=2, kind="StatefulSet", spec={"minReadySeconds": 30})
    found = health.assess(body | {"status": counts | {"availableReplicas": available}}, T)
    assert found.state == state and ("minReadySeconds" in found.message) == (state != "Current")
