"""`render`, `diff` and preflight follow the operator's own decisions, where they once had their own."""

import pytest

from tests.cli.support import cli, mset
from tests.cli.test_diff import RERUN, diff, headings
from tests.support import manifests as m
from tests.support.promises import condition
from tests.support.space import RBAC
from tests.support.waiting import until

JOB_VERBS = ["get", "create", "patch", "delete"]


def grant(space, job_verbs):
    """The account `deployer` may do anything to ConfigMaps, and this to Jobs."""
    rules = [
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]},
        {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": job_verbs},
    ]
    space.apply(m.obj(f"{RBAC}/v1", "ClusterRole", space.name, rules=rules))
    user = f"system:serviceaccount:{space.name}:{space.account(role=space.name, everywhere=False)}"
    until(lambda: [verb for verb in JOB_VERBS if space.may(user, verb, "batch", "jobs")] == job_verbs)


@pytest.mark.parametrize("lost", ["create", "patch", "delete"])
def test_a_rerun_that_the_account_may_not_make_is_refused_before_any_write(space, lost):
    def release(revision):
        job = m.job("migrate", notes=RERUN | m.wave(1))
        bodies = m.config_map("first", {"revision": revision}), job
        return mset(*bodies, revision=revision, preflight=True, serviceAccountName="deployer")

    grant(space, JOB_VERBS)
    space.ready(space.apply(release("1")))
    ran = space.get(m.job("migrate"))["metadata"]["uid"]
    grant(space, [verb for verb in JOB_VERBS if verb != lost])

    assert headings(diff(space, release("2"))) == {"first": "change", "migrate": "refused"}
    body = space.reason(space.apply(release("2")), "ApplyFailed", f"cannot {lost}")
    assert condition(body, "Applied")["reason"] == "Forbidden"
    assert space.get(m.config_map("first"))["data"] == {"revision": "1"}
    assert space.get(m.job("migrate"))["metadata"]["uid"] == ran


def test_render_refuses_a_set_whose_inventory_would_not_fit():
    maps = [m.config_map(f"c{number}".ljust(250, "x")) for number in range(4500)]
    source = m.config_map("source", {"all": m.text(*maps)})
    written = mset(manifestsFrom=[{"kind": "ConfigMap", "name": "source"}])
    done = cli("render", "--offline", "-f", "-", input=m.text(source, written))
    assert done.code == 2 and "would be TooLarge: the inventory may take" in done.err


@pytest.mark.parametrize("field", ["for", "failWhen"])
def test_malformed_cel_is_found_before_anything_is_applied(space, field):
    checks = [{"target": {"kind": "ConfigMap"}, field: "cel=self.data.mode =="}]
    written = mset(m.config_map("a"), healthChecks=checks)
    words = "healthChecks[0]: the CEL expression does not compile"
    assert words in cli("render", "--offline", "-f", "-", input=m.text(written)).err
    space.reason(space.apply(written), "RenderFailed", words)
    assert space.writes() == []


def test_a_job_that_succeeded_and_was_deleted_by_hand_is_not_created_again(space):
    space.ready(space.apply(written := mset(job := m.job("once"))))
    space.delete(job)
    space.gone(job)
    assert diff(space, written)[:2] == (0, f"ManifestSet {space.name}/app: 1 unchanged\n")
    assert headings(diff(space, mset(m.job("once", "other:succeed")))) == {"once": "create"}


def test_an_object_that_another_set_takes_moves_and_is_not_pruned(space):
    stays, moves = m.config_map("stays"), m.config_map("moves")
    space.ready(space.apply(mset(stays, moves, name="old")))
    uid = space.get(moves)["metadata"]["uid"]
    old, new = mset(stays, name="old"), mset(moves, name="new")
    assert headings(diff(space, old)) == {"moves": "prune"}
    assert [line.split()[0] for line in diff(space, old, new).out.splitlines() if "/moves" in line] == [
        "move",
        "change",
    ]

    space.stalled(space.apply(new))
    done = diff(space, old)
    assert headings(done) == {"moves": "move"} and f"ManifestSet {space.name}/new" in done.out
    space.apply(old)
    space.ready(new)
    assert space.get(moves)["metadata"]["uid"] == uid


def test_two_sets_that_race_for_a_new_object_earn_a_warning(space):
    done = diff(space, mset(m.config_map("a"), name="one"), mset(m.config_map("a"), name="two"))
    assert f"is in {space.name}/one and {space.name}/two" in done.err


def test_an_adopted_object_gets_our_marks_although_its_labels_and_annotations_are_ignored(space):
    space.apply(m.config_map("a", labels={"team": "theirs"}))
    ignore = [{"paths": [".metadata.labels", ".metadata.annotations"]}]
    created = space.ready(
        space.set("app", m.config_map("a", labels={"team": "ours"}), drift={"ignore": ignore}, adopt=True)
    )
    metadata = space.get(m.config_map("a"))["metadata"]
    assert metadata["labels"]["team"] == "theirs" and metadata["annotations"] == {
        "applygate.dev/set": f"{space.name}/app"
    }
    space.delete(created)
    space.gone(m.config_map("a"))
