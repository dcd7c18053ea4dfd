"""What `applygate wait` makes of a kind's name. tests/peers holds the spellings against kubectl."""

import asyncio

import pytest

from applygate.cli.wait import kinds
from applygate.cli.wait.targets import Target
from applygate.kube import cluster, kind_index
from applygate.kube.kind_index import ServedKind
from applygate.kube.resources import Resource


def served(group, kind, *short):
    names = frozenset({kind.lower(), f"{kind.lower()}s", *short})
    return ServedKind(Resource(group, "v1", kind, f"{kind.lower()}s", True), names, frozenset(short))


SERVED = [
    served("", "Pod", "po"),
    served("apps", "Deployment", "deploy"),
    served("apps", "DaemonSet", "ds"),
    served("resource.k8s.io", "ResourceSlice"),
    served("a.example.com", "Bucket", "store"),
    served("b.example.com", "Store"),
]


@pytest.mark.parametrize(
    ("word", "kind"), [("DEPLOY", "Deployment"), ("PoDs", "Pod"), ("store", "Store"), ("store.a", "Bucket")]
)
def test_case_is_ignored_and_a_full_name_beats_a_short_one(word, kind):
    assert [each.kind for each in kinds.find(Target(word, "x"), SERVED).resources] == [kind]


@pytest.mark.parametrize(
    ("word", "meant", "is_mistake"),
    [
        ("deplyo", "deploy", True),
        ("pdo", "pod", True),
        ("deploymnts", "deployments", True),
        ("deplyo.apps", "deploy", True),
        ("deploy.v2.apps", "deployments.apps", True),
        ("nothing.batch", None, True),
        ("deplyo.example.com", "deploy", False),
        ("deployments.v1.example.com", "deployments.apps", False),
        ("resourceset", "resourceslice", False),
        ("certificate", None, False),
        ("ks", None, False),
    ],
)
def test_a_slip_is_a_mistake_and_what_a_crd_may_bring_is_waited_for(word, meant, is_mistake):
    target = Target(word, "x")
    assert not kinds.find(target, SERVED).resources
    missing = kinds.explain(target, SERVED)
    assert missing.is_mistake == is_mistake
    assert (missing.message.partition("did you mean ")[2].partition("?")[0] or None) == meant


def test_a_server_without_aggregated_discovery_gives_the_same_kinds(plane, monkeypatch):
    async def built_in():
        async with cluster.connect(str(plane.kubeconfig)) as connected:
            found = await kind_index.discover(connected.client)
        return [each for each in found if "." not in each.resource.group]

    aggregated = asyncio.run(built_in())
    monkeypatch.setattr(kind_index, "_AGGREGATED", "application/json")  # which is all that such a server has
    one_by_one = asyncio.run(built_in())
    assert set(one_by_one) == set(aggregated) and any("all" in each.categories for each in one_by_one)
