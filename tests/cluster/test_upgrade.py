"""Today's operator takes over from the released one, and changes nothing that it finds.

tests/data/upgrade-f6dca20.jsonl holds a namespace as commit f6dca20's operator left it on Kubernetes 1.34,
one object a line with its key in etcd. Never edit it: clusters hold the same. Its sets are:

    inline      inline manifests, a stringData Secret, drift.ignore, IfNotPresent, an adopted object
    text        manifestsYaml and patches
    packed      a Secret source from `applygate pack`
    jobs        rerun Jobs, Helm hooks, two removed Jobs, an embedded gate, a service account
    exported    a CRD and its resource, nulls, repeated env names, an empty caBundle, other tools' marks
    drifted     drift that is only reported: a hand edit, and an exported Deployment's old revision
    failing     an Invalid object, an Immutable one, and one that waits for them
    failed-job  a Job that has failed
    pruning     a prune that was due when the operator was killed
    waiting     a prune that waits for an embedded gate
"""

import base64
from pathlib import Path

import orjson
import pytest

from applygate.sandbox import operator as operators
from tests.support import manifests as m
from tests.support.promises import condition, entries, is_true
from tests.support.space import detail, watched_space
from tests.support.waiting import until

NAMESPACE = "before-upgrade"
RECORDING = Path(__file__).parents[1] / "data/upgrade-f6dca20.jsonl"
STORED = [orjson.loads(line) for line in RECORDING.read_bytes().splitlines()]
# All that the tests below give the operator cause to write.
CAUSED = {
    ("delete", "configmaps", name) for name in ("pruned-at-once", "pruned-after-gate", "spare", "stays")
}


def recorded(kind):
    """The recorded objects of a kind, by name."""
    bodies = (line["object"] for line in STORED)
    return {body["metadata"]["name"]: body for body in bodies if body["kind"] == kind}


SETS = recorded("ManifestSet")


def restore(space):
    """Put the recording into etcd, as the API would give each object a new UID, generation and managers."""
    for line in STORED:
        pair = {"key": line["key"].encode(), "value": orjson.dumps(line["object"])}
        space.plane.call_etcd("put", {name: base64.b64encode(each).decode() for name, each in pair.items()})

    def has_pods(deployment):
        """Pods are not recorded, so the Deployment is unready for a moment."""
        found = space.list("apps/v1", "ReplicaSet", f"labelSelector=app={deployment['metadata']['name']}")
        ready = [each["status"].get("readyReplicas") for each in (*found, space.get(deployment))]
        return ready == [deployment["spec"]["replicas"]] * 2

    until(lambda: all(map(has_pods, recorded("Deployment").values())))
    until(lambda: all(space.get(line["object"]) for line in STORED))
    until(lambda: space.may(f"system:serviceaccount:{NAMESPACE}:deployer", "patch", "batch", "jobs"))


def reconsider(space, name):
    """Have the operator go over a set again, by an edit that starts no release. Returns the settled set."""
    hours = 876000 + space.get(SETS[name])["metadata"]["generation"]
    space.patch(SETS[name], {"spec": {"timeout": f"{hours}h"}})

    def outcome(body):
        return condition(body, "Ready")["reason"], is_true(body, "Stalled")

    return space.wait(SETS[name], lambda body: outcome(body) == outcome(SETS[name]))


def written(space):
    """The verb, resource and name of each write to an object that the server has accepted."""
    return {
        (each["verb"], each["objectRef"]["resource"], each["objectRef"].get("name"))
        for each in space.writes()
        if each["responseStatus"]["code"] < 300 and not each["objectRef"]["resource"].endswith("reviews")
    }


@pytest.fixture(scope="module")
def upgraded(installed):
    """The restored namespace, once today's operator has been over every set in it."""
    running = operators.Operator(installed, "--shard=upgrade")
    running.log.touch()
    with watched_space(installed, running, name=NAMESPACE) as space:
        restore(space)
        with running:
            # First the sets are left exactly as they were stored, for as long as the due prune takes.
            space.gone(m.config_map("pruned-at-once"))
            yield space


@pytest.mark.parametrize("name", sorted(SETS.keys() - {"pruning", "waiting"}))
def test_a_set_keeps_its_release_and_its_hashes(upgraded, name):
    def lasting(body):
        releases = [(each["number"], each["digest"], each["outcome"]) for each in body["status"]["history"]]
        return releases, {
            id_: (each.state, each.reason, each.content_hash) for id_, each in entries(body).items()
        }

    assert lasting(reconsider(upgraded, name)) == lasting(SETS[name])
    assert written(upgraded) <= CAUSED


def test_no_job_runs_again(upgraded):
    assert is_true(reconsider(upgraded, "jobs"), "Ready")
    assert detail(reconsider(upgraded, "failed-job"), "broken")["health"]["state"] == "Failed"
    live = {each["metadata"]["uid"] for each in upgraded.list("batch/v1", "Job")}
    assert live == {each["metadata"]["uid"] for each in recorded("Job").values()}
    assert {"expired", "deleted-by-hand"} <= {id_.name for id_ in entries(SETS["jobs"])} - recorded(
        "Job"
    ).keys()


def test_a_failure_stays(upgraded):
    def retried():
        return {each["objectRef"].get("name") for each in upgraded.writes()} >= {"frozen", "no-ports"}

    until(retried)
    assert is_true(reconsider(upgraded, "failing"), "Stalled")
    versions = until(lambda: (found := upgraded.sets.versions(name="failing"))[1:] and found)
    for body in versions:
        failed = {id_.name: each.reason for id_, each in entries(body).items() if each.state == "Failed"}
        assert failed == {"frozen": "Immutable", "no-ports": "Invalid"}
    assert upgraded.get(m.config_map("skipped")) is None


def test_a_waiting_prune_goes_on_when_its_gate_opens(upgraded):
    reconsider(upgraded, "waiting")
    assert upgraded.get(m.config_map("pruned-after-gate"))
    upgraded.apply(m.config_map("go"))
    upgraded.gone(m.config_map("pruned-after-gate"))
    assert [id_.name for id_ in entries(upgraded.ready(SETS["waiting"]))] == ["go"]


def test_a_later_edit_prunes_and_writes_nothing_else(upgraded):
    """This starts a new release of `inline`, so it comes after the test of that set's recorded one."""
    kept = [each for each in SETS["inline"]["spec"]["manifests"] if each["metadata"]["name"] != "spare"]
    upgraded.ready(upgraded.patch(SETS["inline"], {"spec": {"manifests": kept}}))
    upgraded.gone(m.config_map("spare"))
    until(lambda: ("delete", "configmaps", "spare") in written(upgraded))
    assert written(upgraded) <= CAUSED


def test_deleting_a_set_removes_its_objects(upgraded):
    upgraded.delete(SETS["pruning"])
    upgraded.gone(SETS["pruning"])
    assert upgraded.get(m.config_map("stays")) is None


def test_nothing_else_was_written(upgraded):
    until(lambda: ("delete", "configmaps", "pruned-at-once") in written(upgraded))
    assert written(upgraded) <= CAUSED
