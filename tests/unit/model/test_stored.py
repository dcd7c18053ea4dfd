"""What clusters store. A change that breaks one of these breaks every installed set."""

import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from applygate.model import crds, inventory, names
from applygate.model.inventory import Entry, Order
from applygate.model.objects import ObjectId
from applygate.plan import releases
from tests.support import manifests as m
from tests.support.plans import plan

WEB = ObjectId("apps", "Deployment", "shop", "web")
LINES = {
    "1 apps/v1 Deployment shop web Pending": (Entry(WEB, "v1"), None),
    "1 apps/v1 Deployment shop web Failed:Invalid c=Zm9vYmFy f=YmFyZm9v w=2 d=1 s": (
        Entry(WEB, "v1", "Failed", "Invalid", "Zm9vYmFy", "YmFyZm9v", Order(0, 2, 1), stalls=True),
        None,
    ),
    "1 batch/v1 Job shop migrate Applied h=-1 w=-5 r=cmVydW4h o=Failed k l x m": (
        Entry(
            ObjectId("batch", "Job", "shop", "migrate"),
            "v1",
            "Applied",
            order=Order(-1, -5),
            redo="cmVydW4h",
            keep=True,
            leaving=True,
            foreign=True,
            secret=True,
        ),
        "Failed",
    ),
    "1 rbac.authorization.k8s.io/v1 ClusterRole - system:a%20b Skipped:DependencyFailed": (
        Entry(
            ObjectId("rbac.authorization.k8s.io", "ClusterRole", "", "system:a b"),
            "v1",
            "Skipped",
            "DependencyFailed",
        ),
        None,
    ),
}


@pytest.mark.parametrize("line", LINES)
def test_format_one(line):
    assert inventory.decode(line) == LINES[line]
    assert inventory.encode(*LINES[line]) == line


@given(st.text(min_size=1))
def test_any_name_comes_back(name):
    entry = Entry(WEB._replace(name=name), "v1")
    assert inventory.decode(inventory.encode(entry)) == (entry, None)


def test_an_unknown_tag_is_skipped():
    assert inventory.decode("1 apps/v1 Deployment shop web Pending y=9 q") == (Entry(WEB, "v1"), None)


@pytest.mark.parametrize(
    "line", ["", "2 v1 Pod a b Applied", "1 v1 Pod a b Dancing", "1 v1 Pod a", "1 v1 Pod a b Applied w=x"]
)
def test_what_we_did_not_write_is_not_guessed_at(line):
    with pytest.raises(inventory.Unreadable):
        inventory.decode(line)


def test_the_marks_of_a_set():
    owner = names.owner_value(names.Key("shop", "web"))
    assert (names.OWNER, owner) == ("applygate.dev/owner", "97375646b1deb3d2d5c406cd15750035")
    assert names.field_manager(owner) == f"applygate-{owner}"
    assert names.FINALIZER == "applygate.dev/finalizer"
    assert names.short_hash(b"web") == "S15X9usv"


def test_the_digest_of_a_release():
    assert releases.digest("1.4", None, [{"b": [1, None], "a": "é"}]) == "075173daa917ff66"


def test_the_annotations_on_a_job_that_reruns():
    (step,) = plan(m.job("task", notes={"applygate.dev/rerun": "OnChange"})).values()
    assert step.body["metadata"]["annotations"] == {
        "applygate.dev/rerun": "OnChange",
        "applygate.dev/set": "shop/app",
        "applygate.dev/release": "digest.1",
    }


def test_the_committed_crds_are_current():
    folder = Path(__file__).parents[3] / "deploy/crds"
    assert {file.name: file.read_text() for file in folder.iterdir()} == crds.files(), "run `make crds`"


def undescribed(schema, path):
    for name, child in schema.get("properties", {}).items():
        if not child.get("description"):
            yield f"{path}.{name}"
        yield from undescribed(child.get("items", child), f"{path}.{name}")


@pytest.mark.parametrize("crd", crds.definitions(), ids=lambda crd: crd["spec"]["names"]["kind"])
def test_every_field_is_described_and_nothing_is_ready_unseen(crd):
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert list(undescribed(schema, "")) == []
    assert schema["properties"]["status"]["default"] == {"observedGeneration": -1}


def test_the_encoder_gives_the_lines_of_today_whatever_it_has_encoded_before():
    rng, encoder, entries = random.Random(1), inventory.Encoder(), {}
    for _ in range(500):
        id_ = ObjectId("batch", "Job", "shop", rng.choice("abcde"))
        if entries.pop(id_, None) is None or rng.random() < 0.7:
            entries[id_] = inventory.Entry(id_, "v1", rng.choice(["Pending", "Applied"]))
        outcomes = {each: rng.choice(["Succeeded", "Failed"]) for each in entries if rng.random() < 0.3}
        expected = [inventory.encode(each, outcomes.get(each.id)) for each in entries.values()]
        assert encoder.lines(entries.values(), outcomes) == expected
