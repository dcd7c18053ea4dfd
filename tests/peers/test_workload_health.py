"""Health and its causes, on statuses and Events that Kubernetes' own controllers wrote."""

import time

import pytest

from applygate.checks import health
from applygate.checks.health import causes


@pytest.fixture
def space(plane):
    created = plane.api.request("POST", "/api/v1/namespaces", {"metadata": {"generateName": "health-"}})
    name = created["metadata"]["name"]
    yield name
    plane.api.request("DELETE", f"/api/v1/namespaces/{name}")


def settle(plane, space, path, state, phrase):
    deadline = time.monotonic() + 60
    while True:
        body = plane.api.request("GET", path)
        pods, events = (
            plane.api.request("GET", f"/api/v1/namespaces/{space}/{plural}")["items"]
            for plural in ("pods", "events")
        )
        found, cause = health.assess(body, time.time()), causes.explain(body, pods, events) or ""
        if found.state == state and phrase in cause:
            return found, causes.cannot_start(body, pods, events)
        assert time.monotonic() < deadline, (found, cause)
        time.sleep(0.05)


# The stand-in kubelet does what an image's tag says.
@pytest.mark.parametrize(
    ("tag", "state", "phrase", "stuck"),
    [
        pytest.param("ready", "Current", "", False, id="ready"),
        pytest.param("crash", "InProgress", "CrashLoopBackOff: exited with code", True, id="crash"),
        pytest.param("unpullable", "InProgress", "shop:unpullable", True, id="unpullable"),
    ],
)
def test_deployment(plane, space, tag, state, phrase, stuck):
    plane.kubectl("-n", space, "create", "deployment", "web", f"--image=shop:{tag}")
    _, cannot_start = settle(plane, space, f"/apis/apps/v1/namespaces/{space}/deployments/web", state, phrase)
    assert cannot_start == stuck


def test_a_quota_is_named(plane, space):
    plane.kubectl("-n", space, "create", "quota", "tight", "--hard=pods=0")
    plane.kubectl("-n", space, "create", "job", "migrate", "--image=shop")
    found, _ = settle(
        plane, space, f"/apis/batch/v1/namespaces/{space}/jobs/migrate", "InProgress", "quota: tight"
    )
    assert found.message == "not finished: no Pod yet"
