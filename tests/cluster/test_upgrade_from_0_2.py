"""Today's operator and commands take over from release 0.2.0, and change nothing that they find.

tests/data/upgrade-069002e.jsonl holds a namespace as commit 069002e's operator and commands left it on
Kubernetes 1.34, one object a line with its key in etcd. It also holds the Secrets of the operator's own
namespace: the stored releases, and a key for `restart-on` that only this recording uses. Never edit it:
clusters hold the same. Pods, ReplicaSets and Events are left out, and a restored object gets a new
resourceVersion. The name of each object begins with that of its set. The ManifestSets are:

    releases     three stored releases, each with other data in a ConfigMap and in a `restart-on` Secret
    rolled-back  a release with an Invalid object, which a person has rolled back
    jobs         two releases of a Secret, rerun Jobs, Helm hooks and an embedded gate; a TTL removed one Job
    restarting   a Deployment with `restart-on`, which uses a Secret and a ConfigMap
    packed       inline text and a Secret source from `applygate pack`
    hooks-on     a pre-delete hook, and `helmHooks: [delete]`
    hooks-unset  a pre-delete hook, and no `helmHooks`
    misspelt     the annotation `applygate.dev/prun`, which earned only a warning
    adopted      an object that kubectl made, taken over without `adopt`
    adopting     the same, but not taken over yet: the set waits for the gate `go`
    pruning      a prune of four objects out of five, which was due when the operator was killed
    failing      an Invalid object, an Immutable one, and one that waits for them
    scaled       a Deployment with `replicas`, and its HorizontalPodAutoscaler

The rest belongs to no ManifestSet:

    orphaned     a ConfigMap whose set was deleted with `deletionPolicy: Orphan`
    cli-good     the inventory of an `apply --set`, with a Secret and a rerun Job
    cli-failed   the same, and an Invalid Service
    plain        a ConfigMap, a Secret and a Deployment from `apply` without `--set`

The operator's tests share one restored namespace. Those that change a set come after those that only look.
"""

import base64
import json

import pytest

from applygate.sandbox import operator as operators
from applygate.sandbox.plane import ControlPlane
from tests.cli.support import at, cli
from tests.support import manifests as m
from tests.support.promises import condition, is_true
from tests.support.recordings import read, reconsider, recorded, restore, written
from tests.support.space import detail, watched_space
from tests.support.waiting import until

pytestmark = pytest.mark.external

NAMESPACE = "stored-by-0-2"
STORED = read("upgrade-069002e.jsonl")
SETS = recorded(STORED, "ManifestSet")
READY = sorted(name for name, body in SETS.items() if is_true(body, "Ready"))
PRUNED = [f"pruning-{number}" for number in range(1, 5)]
# The objects that the tests below give the operator cause to write, apart from PRUNED.
CAUSED = {
    *("adopted-settings", "adopting-settings", "orphaned", "restarting-settings", "restarting-web"),
    *("hooks-on-pre-delete", "hooks-on-settings", "hooks-unset-settings", "rolled-back-settings"),
    *("releases-login", "releases-only-in-1", "releases-settings", "releases-web"),
}

# The files that 0.2.0's `apply` was given. They belong to the recording, so never edit them either.
SET_FILE = """
apiVersion: v1
kind: Secret
metadata: {name: NAME-login}
stringData: {password: open-sesame}
---
apiVersion: batch/v1
kind: Job
metadata: {name: NAME-migrate, annotations: {applygate.dev/rerun: OnChange}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "task:succeed"}]}}}
"""
NO_PORTS = """
---
apiVersion: v1
kind: Service
metadata: {name: cli-failed-no-ports, annotations: {applygate.dev/wave: "1"}}
spec: {selector: {app: none}}
"""
FILES = {
    "cli-good": SET_FILE.replace("NAME", "cli-good"),
    "cli-failed": SET_FILE.replace("NAME", "cli-failed") + NO_PORTS,
}
PLAIN = """
apiVersion: v1
kind: ConfigMap
metadata: {name: plain-settings}
data: {stays: here, leaves: soon}
---
apiVersion: v1
kind: Secret
metadata: {name: plain-login}
stringData: {stays: here, leaves: soon}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: plain-web, labels: {stays: here, leaves: soon}}
spec:
  replicas: 1
  selector: {matchLabels: {app: plain-web}}
  template:
    metadata: {labels: {app: plain-web}}
    spec: {containers: [{name: app, image: "app:1"}]}
"""


@pytest.fixture(scope="module")
def restored():
    """The recording on a control plane of its own, since its key would replace that of other tests."""
    with ControlPlane(audit=True) as plane:
        operators.install(plane)
        running = operators.Operator(plane)
        running.log.touch()
        with watched_space(plane, running, name=NAMESPACE) as space:
            restore(space, STORED)
            with running:
                yield space


@pytest.fixture(scope="module")
def upgraded(restored):
    """The namespace, once the operator has had the sets as they were stored for as long as a prune takes."""
    for name in PRUNED:
        restored.gone(m.config_map(name))
    return restored


def names_written(space):
    return {name for _, _, name in written(space)}


def lasting(body):
    """What an upgrade must keep of a set's status: its releases, and each object's state and content hash."""
    status = body["status"]
    releases = [
        [each.get(field) for field in ("number", "digest", "outcome", "sha256")] for each in status["history"]
    ]
    objects = {}
    for line in status["inventory"]:
        _, _, kind, _, name, state, *tags = line.split()
        objects[kind, name] = state, [tag for tag in tags if tag.startswith("c=")]
    return releases, objects


def template(body):
    return body["spec"]["template"]


# The operator, on sets that nobody has changed


@pytest.mark.parametrize("name", [*READY, "failing"])
def test_a_set_keeps_its_releases_and_its_hashes(upgraded, name):
    assert lasting(reconsider(upgraded, SETS[name])) == lasting(SETS[name])
    assert names_written(upgraded) <= set(PRUNED)


@pytest.mark.parametrize("name", READY)
def test_a_ready_set_stays_ready(upgraded, name):
    generation = reconsider(upgraded, SETS[name])["metadata"]["generation"]
    until(lambda: upgraded.sets.versions(name=name)[-1]["status"]["observedGeneration"] == generation)
    for body in upgraded.sets.versions(name=name):
        is_edited = body["status"]["observedGeneration"] > SETS[name]["metadata"]["generation"]
        assert is_true(body, "Ready") or is_edited, body["status"]
        assert not is_true(body, "Stalled") and not is_true(body, "Drifted"), body["status"]


def test_no_job_runs_again(upgraded):
    reconsider(upgraded, SETS["jobs"])
    jobs = recorded(STORED, "Job")
    assert detail(SETS["jobs"], "jobs-expired") and "jobs-expired" not in jobs
    live = {each["metadata"]["uid"] for each in upgraded.list("batch/v1", "Job")}
    assert live == {each["metadata"]["uid"] for each in jobs.values()}


def test_a_failure_stays(upgraded):
    failures = {"failing-frozen": "Immutable", "failing-no-ports": "Invalid"}
    reconsider(upgraded, SETS["failing"])
    until(lambda: {each["objectRef"].get("name") for each in upgraded.writes()} >= failures.keys())
    for body in upgraded.sets.versions(name="failing"):
        assert {name: detail(body, name)["apply"].get("reason") for name in failures} == failures
    assert upgraded.get(m.config_map("failing-skipped")) is None


def test_the_stored_releases_and_the_key_stay(upgraded):
    own = [body for body in recorded(STORED, "Secret").values() if body["metadata"]["namespace"] != NAMESPACE]
    assert "applygate-config-key" in {body["metadata"]["name"] for body in own}
    for body in own:
        assert (upgraded.get(body) or {}).get("data") == body["data"], body["metadata"]["name"]


def test_a_pending_prune_of_most_objects_goes_through(upgraded):
    """No limit on pruning applies to a release that 0.2.0 began."""
    releases, objects = lasting(upgraded.ready(SETS["pruning"]))
    assert [each[:2] for each in releases] == [each[:2] for each in lasting(SETS["pruning"])[0]]
    assert list(objects) == [("ConfigMap", "pruning-stays")]
    until(lambda: written(upgraded) == {("delete", "configmaps", name) for name in PRUNED})


# The operator, once someone gives it cause to act


def test_a_pending_adoption_goes_through_without_adopt(upgraded):
    theirs = recorded(STORED, "ConfigMap")["adopting-settings"]
    assert upgraded.get(theirs)["data"] == {"made-by": "kubectl"}
    upgraded.apply(m.config_map("go"))
    history = upgraded.ready(SETS["adopting"])["status"]["history"]
    assert [each["digest"] for each in history] == [SETS["adopting"]["status"]["history"][0]["digest"]]
    live = upgraded.get(theirs)
    assert (live["metadata"]["uid"], live["data"]) == (theirs["metadata"]["uid"], {"mode": "live"})
    assert live["metadata"]["annotations"]["applygate.dev/set"] == f"{NAMESPACE}/adopting"


def test_an_adopted_object_is_the_sets_in_its_next_release_too(upgraded):
    changed = m.config_map("adopted-settings", {"mode": "next"})
    upgraded.ready(upgraded.patch(SETS["adopted"], {"spec": {"manifests": [changed]}}))
    assert upgraded.get(changed)["data"] == changed["data"]


def test_a_new_set_uses_an_orphaned_object_without_adopt(upgraded):
    before = recorded(STORED, "ConfigMap")["orphaned"]
    upgraded.ready(upgraded.set("heir", m.config_map("orphaned", {"stays": "here"})))
    live = upgraded.get(before)
    assert (live["metadata"]["uid"], live["data"]) == (before["metadata"]["uid"], {"stays": "here"})


def test_the_next_release_rolls_pods_only_for_config_that_changed(upgraded):
    resource, web = SETS["restarting"], recorded(STORED, "Deployment")["restarting-web"]
    upgraded.ready(upgraded.patch(resource, {"spec": {"revision": "next"}}))
    assert template(upgraded.get(web)) == template(web)
    assert not {name for name in names_written(upgraded) if name.startswith("restarting-")}

    manifests = [
        each | {"data": {"mode": "next"}} if each["kind"] == "ConfigMap" else each
        for each in resource["spec"]["manifests"]
    ]
    upgraded.ready(upgraded.patch(resource, {"spec": {"manifests": manifests}}))
    assert template(upgraded.get(web)) != template(web)


def test_a_set_that_is_rolled_back_stays_so_and_repairs_its_old_release(upgraded):
    resource, settings = SETS["rolled-back"], m.config_map("rolled-back-settings")
    assert "rolled-back-settings" not in names_written(upgraded)
    upgraded.delete(settings)
    assert until(lambda: upgraded.get(settings))["data"] == {"release": "1"}
    body = upgraded.wait(resource, lambda body: is_true(body, "Healthy"))
    assert lasting(body) == lasting(resource)
    for body in upgraded.sets.versions(name="rolled-back"):
        assert (condition(body, "Ready")["reason"], body["status"]["rolledBackTo"]) == ("RolledBack", 1)


def test_a_rollback_goes_to_a_release_that_0_2_stored(upgraded):
    web = recorded(STORED, "Deployment")["releases-web"]
    templates = [template(web)]
    for number, flags in (2, ()), (1, ("--to", "v1")):
        done = cli("rollback", "mset/releases", *flags, "--timeout", "45s", *at(upgraded))
        assert done.code == 0, done.out + done.err
        assert upgraded.get(SETS["releases"])["status"]["rolledBackTo"] == number
        assert upgraded.get(m.config_map("releases-settings"))["data"] == {"release": str(number)}
        password = upgraded.get(m.secret("releases-login", {}))["data"]["password"]
        assert base64.b64decode(password).decode() == f"password-{number}"
        assert bool(upgraded.get(m.config_map("releases-only-in-1"))) == (number == 1)
        # The Pods roll back with their Secret.
        assert template(upgraded.get(web)) not in templates
        templates.append(template(upgraded.get(web)))


@pytest.mark.parametrize(("name", "runs"), [("hooks-on", True), ("hooks-unset", False)])
def test_deleting_a_set_runs_its_hook_only_if_it_asked_for_that(upgraded, name, runs):
    upgraded.delete(SETS[name])
    upgraded.gone(SETS[name])
    assert upgraded.get(m.config_map(f"{name}-settings")) is None
    until(lambda: ("delete", "configmaps", f"{name}-settings") in written(upgraded))
    assert (f"{name}-pre-delete" in names_written(upgraded)) == runs


def test_the_operator_wrote_nothing_else(upgraded):
    assert names_written(upgraded) <= {*PRUNED, *CAUSED}


# The commands


def as_recorded(space, name):
    """Put back what a command stored, so that each test opens 0.2.0's own. Returns those objects, live."""
    lines = [
        line
        for line in STORED
        if line["object"]["metadata"]["name"].startswith((f"{name}-", f"applygate-set-{name}"))
    ]
    restore(space, lines)
    # The server turns the recording's JSON into protobuf at the first write, even one that changes nothing.
    # After an empty patch, only a real change gives an object a new resourceVersion.
    return {line["object"]["metadata"]["name"]: space.patch(line["object"], {}) for line in lines}


def with_files(space, command, name, *flags):
    """Run `apply` or `diff` on a set as 0.2.0's `apply` was run."""
    return cli(command, "-f", "-", "--set", name, "--revision", "v1", *flags, *at(space), input=FILES[name])


def status_of(space, name):
    done = cli("status", "--set", name, "-o", "json", *at(space))
    assert done.code == 0, done.out + done.err
    return json.loads(done.out)


@pytest.mark.parametrize("name", FILES)
def test_status_shows_an_old_inventory(restored, name):
    as_recorded(restored, name)
    status = status_of(restored, name)
    applies = {each["name"]: each["apply"] for each in status["objects"]}
    assert status["ready"] == (name == "cli-good")
    if name == "cli-failed":
        failure = applies.pop("cli-failed-no-ports")
        assert (failure["state"], failure["reason"]) == ("Failed", "Invalid")
        assert "spec.ports: Required value" in failure["message"]
    states = {object_name: each["state"] for object_name, each in applies.items()}
    assert states == {f"{name}-login": "Applied", f"{name}-migrate": "Applied"}


@pytest.mark.parametrize(("name", "code"), [("cli-good", 0), ("cli-failed", 1)])
def test_diff_finds_no_change_in_an_old_set(restored, name, code):
    as_recorded(restored, name)
    done = with_files(restored, "diff", name)
    assert done.code == code, done.out + done.err
    assert f"{name}-login" not in done.out and f"{name}-migrate" not in done.out
    assert ("spec.ports: Required value" in done.out) == (name == "cli-failed")


@pytest.mark.parametrize(("name", "code"), [("cli-good", 0), ("cli-failed", 1)])
def test_applying_the_same_files_to_an_old_set_changes_no_object(restored, name, code):
    before = as_recorded(restored, name)
    del before[f"applygate-set-{name}"]
    (release,) = status_of(restored, name)["history"]
    done = with_files(restored, "apply", name, "--timeout", "45s")
    assert done.code == code, done.out + done.err
    assert ("spec.ports: Required value" in done.out) == (name == "cli-failed")
    assert [restored.get(body) for body in before.values()] == list(before.values())
    assert [each["number"] for each in status_of(restored, name)["history"]] == [release["number"]]


@pytest.mark.parametrize("name", FILES)
def test_delete_removes_an_old_set(restored, name):
    before = as_recorded(restored, name)
    assert before.keys() == {f"{name}-login", f"{name}-migrate", f"applygate-set-{name}"}
    done = cli("delete", "--set", name, *at(restored))
    assert done.code == 0, done.out + done.err
    assert not any(map(restored.get, before.values()))


@pytest.mark.parametrize("same_files_first", [True, False])
def test_a_plain_apply_changes_no_content_and_removes_a_key_that_leaves(restored, same_files_first):
    before = as_recorded(restored, "plain")

    def apply(text):
        done = cli("apply", "-f", "-", "--timeout", "45s", *at(restored), input=text)
        assert done.code == 0, done.out + done.err
        return {name: restored.get(body) for name, body in before.items()}

    def content(body):
        return body["metadata"]["uid"], body["metadata"].get("labels"), body.get("data"), body.get("spec")

    if same_files_first:
        assert list(map(content, apply(PLAIN).values())) == list(map(content, before.values()))
    after = apply(PLAIN.replace(", leaves: soon", ""))
    assert after["plain-settings"]["data"].keys() == after["plain-login"]["data"].keys() == {"stays"}
    assert after["plain-web"]["metadata"]["labels"] == {"stays": "here"}
    assert after["plain-web"]["spec"] == before["plain-web"]["spec"]
