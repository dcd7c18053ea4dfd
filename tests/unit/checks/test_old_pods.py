"""A stuck StatefulSet is advised to delete an old Pod only when that would help."""

import pytest

from applygate.checks.health import causes
from tests.support import manifests as m


def pod(ordinal, revision, ready):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    return m.obj("v1", "Pod", f"db-{ordinal}", labels={"controller-revision-hash": revision}, status=status)


OLD = [pod(0, "v1", True), pod(1, "v1", False)]


@pytest.mark.parametrize(
    ("spec", "pods", "named"),
    [
        ({}, OLD, True),
        ({"podManagementPolicy": "Parallel", "updateStrategy": {"type": "OnDelete"}}, OLD, True),
        ({"podManagementPolicy": "Parallel"}, OLD, False),
        ({"updateStrategy": {"rollingUpdate": {"partition": 2}}}, OLD, False),
        ({}, [*OLD, pod(2, "v2", False)], False),
        ({}, [pod(1, "v1", True)], False),
    ],
)
def test_an_old_pod_is_named_only_if_deleting_it_would_help(spec, pods, named):
    body = m.deployment("db", kind="StatefulSet", spec=spec) | {"status": {"updateRevision": "v2"}}
    said = causes.explain(body, pods, []) or ""
    assert (said.startswith("Pod db-1 is of an old revision"), "delete" in said) == (named, named)
