"""Which of a selector's Pods count."""

import pytest

from applygate.checks import expression
from applygate.model import times
from applygate.probes import member, question
from applygate.probes.member import Member
from tests.unit.checks.samples import verdict

START = 1_900_000_000


def pod(phase, created, died=None, owner="ReplicaSet", hash_="a", index=None):
    conditions = [{"type": "Ready", "status": str(phase == "Running")}]
    if died is not None:
        conditions[0]["lastTransitionTime"] = times.stamp(START + died)
    metadata = {
        "creationTimestamp": times.stamp(START + created),
        "labels": {"pod-template-hash": hash_},
        "annotations": {"batch.kubernetes.io/job-completion-index": index} if index else {},
        "ownerReferences": [{"kind": owner, "name": f"web-{hash_}", "uid": hash_, "controller": True}]
        * bool(owner),
    }
    spec = {"restartPolicy": "Never" if owner == "Job" else "Always"}
    status = {"phase": phase, "conditions": conditions}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def total(pods, seconds=30, check="healthy"):
    """The Pods are given in the order of their last writes."""
    members = {}
    for version, body in enumerate(pods, start=1):
        body["metadata"]["resourceVersion"] = str(version)
        members[f"p{version}"] = Member.of(body, verdict(check, body))
    parsed = expression.parse(check)
    return question.combine(member.without_replaced_pods(members, parsed, START + seconds), parsed, None)


@pytest.mark.parametrize(
    ("pods", "state"),
    [
        ([pod("Failed", 0, 10), pod("Running", 11)], "Met"),
        ([pod("Failed", 0), pod("Running", 0)], "Met"),
        ([pod("Failed", 0, 10), pod("Running", 11, hash_="b")], "Met"),
        ([pod("Failed", 0, 10), pod("Pending", 11)], "Pending"),
        ([pod("Running", 0), pod("Failed", 0)], "Pending"),
        ([pod("Failed", 0, 10), pod("Failed", 0, 10), pod("Running", 11)], "Pending"),
        ([pod("Failed", 0, 10, owner=None), pod("Running", 11)], "Failed"),
        (
            [pod("Failed", 0, 1, "Job"), pod("Failed", 11, 12, "Job"), pod("Succeeded", 22, owner="Job")],
            "Met",
        ),
        ([pod("Failed", 0, 1, "Job"), pod("Running", 11, owner="Job")], "Pending"),
        ([pod("Failed", 0, 1, "Job"), pod("Failed", 11, 12, "Job")], "Failed"),
        ([pod("Failed", 0, 0, "Job"), pod("Succeeded", 0, owner="Job")], "Failed"),
        ([pod("Failed", 0, 1, "Job", index="0"), pod("Succeeded", 11, owner="Job", index="1")], "Failed"),
        ([pod("Failed", 0, 1, "Job"), pod("Succeeded", 11, owner="Job", hash_="b")], "Failed"),
    ],
)
def test_a_dead_pod_counts_until_it_is_replaced(pods, state):
    assert total(pods).state == state


def test_a_dead_pod_that_nothing_replaces_holds_up_the_living_for_a_minute():
    pods = [pod("Running", 0), pod("Failed", 0, 10)]
    assert total(pods, 69).recheck_at == START + 70 and total(pods, 70).state == "Met"


@pytest.mark.parametrize("seconds", [30, 3000])
def test_dead_pods_alone_never_meet_a_check(seconds):
    assert total([pod("Succeeded", 0, 1), pod("Succeeded", 2, 3)], seconds).state == "Pending"


def test_a_check_for_deletion_counts_the_dead():
    assert "p1, p2" in total([pod("Failed", 0, 10), pod("Running", 11)], check="delete").message
