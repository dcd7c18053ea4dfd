"""The checker of promise 1 fails when a failure goes without an apply, and only then."""

import pytest

from applygate.model import names
from tests.support import manifests as m
from tests.support import promises

MANAGER = names.field_manager(names.owner_value(names.Key("shop", "web")))
APPLIED, FAILED, PENDING = "Applied c=1 f=1", "Failed:Invalid c=2 f=1", "Pending f=1"
NO_APPLY = "the server saw no apply"


def version(number, state, generation=1, manifests=()):
    """The set shop/web at this resourceVersion, with one ConfigMap in this state."""
    failed = state.startswith("Failed")
    conditions = [
        {"type": "Applied", "status": "False" if failed else "Unknown", "reason": "Any"},
        {"type": "Ready", "status": "False", "reason": "ApplyFailed" if failed else "Progressing"},
    ]
    return {
        "kind": "ManifestSet",
        "metadata": {"namespace": "shop", "name": "web", "uid": "u", "resourceVersion": str(number)},
        "spec": {"manifests": list(manifests)},
        "status": {
            "observedGeneration": generation,
            "conditions": [each | {"observedGeneration": generation} for each in conditions],
            "summary": {"failed": int(failed), "omitted": 1},
            "objects": [],
            "inventory": [f"1 v1 ConfigMap shop a {state}"],
        },
    }


def event(second, verb, target, query="", code=200):
    return {
        "requestReceivedTimestamp": f"2030-01-01T00:00:{second:02}.000000Z",
        "verb": verb,
        "requestURI": f"/path?{query}",
        "objectRef": target,
        "responseStatus": {"code": code},
    }


def status_write(second, over, code=200):
    target = {"resource": "manifestsets", "subresource": "status", "uid": "u", "resourceVersion": str(over)}
    return event(second, "update", target, code=code)


def write(second, verb="patch", query=f"fieldManager={MANAGER}", code=200, **target):
    target = {"resource": "configmaps", "namespace": "shop", "name": "a"} | target
    return event(second, verb, target, query, code)


def check(*requests, end=APPLIED, **last):
    """The failure is shown at second 10, is still there at 20, and has gone at 30."""
    versions = [version(1, APPLIED), version(2, FAILED), version(3, FAILED), version(4, end, **last)]
    status_writes = [status_write(10, over=1), status_write(20, over=2), status_write(30, over=3)]
    promises.check_history(versions, [*status_writes, *requests])


@pytest.mark.parametrize("second", [15, 25])
@pytest.mark.parametrize("last", [{}, {"end": PENDING, "generation": 2}])
def test_a_failure_may_go_only_with_an_apply(second, last):
    check(write(second), **last)
    with pytest.raises(AssertionError, match=NO_APPLY):
        check(**last)


@pytest.mark.parametrize(
    "requests",
    [
        pytest.param([write(5)], id="before the failure"),
        pytest.param([write(35)], id="after it has gone"),
        pytest.param([status_write(2, over=1, code=409), write(5)], id="after a refused status write"),
        pytest.param([write(15, code=422)], id="refused"),
        pytest.param([write(15, query=f"fieldManager={MANAGER}&dryRun=All")], id="a dry run"),
        pytest.param([write(15, query="fieldManager=applygate-0123")], id="by another set"),
        pytest.param([write(15, verb="delete")], id="a deletion"),
        pytest.param([write(15, name="b")], id="another name"),
        pytest.param([write(15, namespace="other")], id="another namespace"),
        pytest.param([write(15, resource="secrets")], id="another kind"),
        pytest.param([write(15, apiGroup="example.com")], id="another group"),
    ],
)
def test_other_requests_are_no_evidence(requests):
    with pytest.raises(AssertionError, match=NO_APPLY):
        check(*requests)


def test_the_apply_that_fixed_one_failure_does_not_excuse_the_next():
    versions = [version(number, state) for number, state in enumerate([APPLIED, FAILED] * 2 + [APPLIED], 1)]
    requests = [*(status_write(10 * number, over=number) for number in range(1, 5)), write(15)]
    promises.check_history(versions[:4], requests)
    with pytest.raises(AssertionError, match=NO_APPLY):
        promises.check_history(versions, requests)


@pytest.mark.parametrize(
    ("excused", "otherwise"),
    [
        pytest.param({"end": f"{PENDING} l", "generation": 2}, {"end": PENDING}, id="it has left the spec"),
        pytest.param({"end": f"{APPLIED} x"}, {"end": APPLIED}, id="it is someone else's"),
        pytest.param(
            {"end": PENDING, "generation": 3}, {"generation": 2}, id="it may have left and returned"
        ),
        pytest.param(
            {"manifests": [m.config_map("a", notes={names.APPLY: "IfNotPresent"})]},
            {"manifests": [m.config_map("a")]},
            id="it only has to be there",
        ),
    ],
)
def test_a_failure_goes_without_a_write_when(excused, otherwise):
    check(**excused)
    with pytest.raises(AssertionError, match=NO_APPLY):
        check(**excused | otherwise)


@pytest.mark.parametrize(
    ("after", "problem"),
    [
        (PENDING, "nothing new was asked for"),
        ("Skipped:DependencyFailed f=1", "nothing new was asked for"),
        ("Applied c=2", "never applied"),
    ],
)
def test_two_statuses_alone_can_show_that_there_was_no_apply(after, problem):
    with pytest.raises(AssertionError, match=problem):
        promises.check(version(2, after), version(1, FAILED))
