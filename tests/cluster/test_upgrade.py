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

import pytest

from applygate.sandbox import operator as operators
from tests.support import manifests as m
from tests.support.promises import entries, is_true
from tests.support.recordings import read, reconsider, recorded, restore, written
from tests.support.space import detail, watched_space
from tests.support.waiting import until

NAMESPACE = "before-upgrade"
STORED = read("upgrade-f6dca20.jsonl")
SETS = recorded(STORED, "ManifestSet")
# All that the tests below give the operator cause to write.
CAUSED = {
    ("delete", "configmaps", name) for name in ("pruned-at-once", "pruned-after-gate", "spare", "stays")
}


@pytest.fixture(scope="module")
def upgraded(installed):
    """The restored namespace, once today's operator has been over every set in it."""
    running = operators.Operator(installed, "--shard=upgrade")
    running.log.touch()
    with watched_space(installed, running, name=NAMESPACE) as space:
        restore(space, STORED)
        until(lambda: space.may(f"system:serviceaccount:{NAMESPACE}:deployer", "patch", "batch", "jobs"))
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

    assert lasting(reconsider(upgraded, SETS[name])) == lasting(SETS[name])
    assert written(upgraded) <= CAUSED


def test_no_job_runs_again(upgraded):
    assert is_true(reconsider(upgraded, SETS["jobs"]), "Ready")
    assert detail(reconsider(upgraded, SETS["failed-job"]), "broken")["health"]["state"] == "Failed"
    live = {each["metadata"]["uid"] for each in upgraded.list("batch/v1", "Job")}
    jobs = recorded(STORED, "Job")
    assert live == {each["metadata"]["uid"] for each in jobs.values()}
    assert {"expired", "deleted-by-hand"} <= {id_.name for id_ in entries(SETS["jobs"])} - jobs.keys()


def test_a_failure_stays(upgraded):
    def retried():
        return {each["objectRef"].get("name") for each in upgraded.writes()} >= {"frozen", "no-ports"}

    until(retried)
    assert is_true(reconsider(upgraded, SETS["failing"]), "Stalled")
    versions = until(lambda: (found := upgraded.sets.versions(name="failing"))[1:] and found)
    for body in versions:
        failed = {id_.name: each.reason for id_, each in entries(body).items() if each.state == "Failed"}
        assert failed == {"frozen": "Immutable", "no-ports": "Invalid"}
    assert upgraded.get(m.config_map("skipped")) is None


def test_a_waiting_prune_goes_on_when_its_gate_opens(upgraded):
    reconsider(upgraded, SETS["waiting"])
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
