"""What `wait`, `rollback` and the overview decide, with no server."""

import pytest

from applygate.cli import terminal
from applygate.cli.exits import Trouble
from applygate.cli.releases import request
from applygate.cli.status import overview
from applygate.cli.wait.ready import AwaitedRelease
from applygate.plan.releases import History
from applygate.sets.causes import MISSING, Prerequisite, ResourceRef, ResourceState


def entries(*releases):
    """From `revision:outcome`, oldest first."""
    pairs = enumerate((each.split(":") for each in releases), 1)
    return [{"number": n, "revision": revision, "outcome": outcome} for n, (revision, outcome) in pairs][::-1]


def version(revision, generation, observed, *releases):
    ready = {"type": "Ready", "status": str(releases[-1].endswith("Succeeded"))}
    return {
        "apiVersion": "applygate.dev/v1alpha1",
        "kind": "ManifestSet",
        "metadata": {"namespace": "n", "name": "a", "generation": generation},
        "spec": {"revision": revision, "manifestsFrom": [{"kind": "ConfigMap", "name": "source"}]},
        "status": {"observedGeneration": observed, "history": entries(*releases), "conditions": [ready]},
    }


ROLLING, UNSEEN = version("a", 1, 1, "a:Progressing"), version("b", 2, 1, "a:Succeeded")
FAILED = version("b", 2, 2, "a:Succeeded", "b:Failed")


@pytest.mark.parametrize(
    ("revision", "versions", "outcome"),
    [
        (None, [ROLLING, version("b", 2, 2, "a:Superseded", "b:Succeeded")], "Superseded"),
        (None, [ROLLING, version("a", 1, 1, "a:Superseded", "a:Succeeded")], "Superseded"),
        (None, [ROLLING, version("b", 2, 2, "a:Succeeded", "b:Progressing")], "Succeeded"),
        (None, [ROLLING, version("a", 2, 2, "a:Succeeded")], "Ready"),
        (None, [UNSEEN, version("b", 2, 2, "a:Succeeded", "b:Succeeded")], "Ready"),
        (None, [UNSEEN, version("c", 3, 3, "a:Succeeded", "c:Succeeded")], "Superseded"),
        ("b", [version("a", 1, 1, "a:Succeeded")], "NotYet"),
        ("a", [version("b", 2, 2, "a:Superseded", "b:Succeeded")], "NotYet"),
        ("a", [UNSEEN], "NotYet"),
        ("a", [ROLLING, version("b", 2, 2, "a:Succeeded", "b:Progressing")], "Succeeded"),
        ("a", [FAILED, version("a", 3, 2, "a:Succeeded", "b:Failed")], "Pending"),
        ("a", [FAILED, version("a", 3, 3, "a:Succeeded", "b:Failed", "a:Succeeded")], "Ready"),
        (
            "a",
            [FAILED, version("c", 4, 4, "a:Succeeded", "b:Failed", "a:Succeeded", "c:Failed")],
            "Succeeded",
        ),
        (
            "a",
            [version("a", 2, 1, "a:Succeeded"), version("c", 3, 3, "a:Succeeded", "c:Failed")],
            "Superseded",
        ),
    ],
)
def test_a_wait_speaks_for_its_own_release(revision, versions, outcome):
    awaited = AwaitedRelease(versions[0], revision)
    *earlier, last = [awaited.judge(each).outcome for each in versions]
    assert last == outcome and set(earlier) <= {"Pending", "NotYet"}


def test_the_release_before_an_unread_edit_is_not_the_awaited_one():
    before = version("a", 1, 1, "a:Succeeded")
    awaited = AwaitedRelease(before)
    assert awaited.judge(before, has_unread_source=True).outcome == "Pending"
    assert awaited.judge(version("a", 1, 1, "a:Succeeded", "a:Progressing")).outcome == "Pending"


def test_a_gate_s_earlier_opening_does_not_count_before_the_revert():
    gate = version("b", 2, 2, "b:Failed") | {"kind": "WaitGate"}
    gate["status"]["revision"] = "a"
    assert AwaitedRelease(gate, "a").judge(gate).outcome == "NotYet"


def test_a_revision_that_is_another_release_s_number_is_not_guessed_at():
    history = History.of({"history": entries("2:Succeeded", "3:Succeeded", "x:Failed")})
    assert [request.choose(history, to).number for to in ("1", "revision=2", "number=2")] == [1, 1, 2]
    assert request.choose(history.with_latest(wrote=True), None).number == 2
    for to, words in (("2", "could be"), ("x", "never succeeded"), ("y", "has no revision or number")):
        with pytest.raises(Trouble, match=words):
            request.choose(history, to)


def test_the_overview_folds_a_long_chain_and_finds_cycles_and_what_is_missing():
    def node(name):
        return ResourceRef("ManifestSet", "n", name)

    def waiting(name):
        return ResourceState(
            "NotReady", "DependencyNotReady", needs=(Prerequisite(node(name)),), held_by_needs=True
        )

    known = {node(f"s{n}"): waiting(f"s{n - 1}") for n in range(1, 50)}
    known |= {
        node("s0"): ResourceState("Stalled", "ApplyFailed", "no ports"),
        node("fine"): ResourceState("Ready"),
    }
    known |= {node(name): waiting(need) for name, need in ("ab", "bc", "ca", "da", "ez")}
    found = overview.build(list(known), known | {node("z"): MISSING})
    assert [(each["name"], len(each["waiting"])) for each in found["rootCauses"]] == [
        ("s0", 49),
        ("a", 3),
        ("z", 1),
    ]
    assert [each["name"] for each in found["rootCauses"][1]["cycle"]] == ["a", "b", "c"]
    text = "\n".join(terminal.paint(line, False) for line in overview.lines(found, "n", None))
    assert "and 46 more" in text and "mset/fine" not in text
