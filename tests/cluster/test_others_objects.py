"""Promise 6: a set takes over nothing without `adopt`, and deletes nothing that has become someone else's."""

import pytest

from applygate.model import names
from tests.cli.support import at, cli, mset
from tests.cli.test_diff import diff, headings
from tests.support import manifests as m
from tests.support.space import detail
from tests.support.waiting import until

ALWAYS = {names.PRUNE: "Always"}
HELM = {"meta.helm.sh/release-name": "billing"}


def owner_of(live):
    return live["metadata"].get("labels", {}).get(names.OWNER)


def controlled_by(live):
    identity = {"apiVersion": live["apiVersion"], "kind": live["kind"], "controller": True}
    reference = identity | {key: live["metadata"][key] for key in ("name", "uid")}
    return {"metadata": {"ownerReferences": [reference]}}


def removed(space, resource):
    space.delete(resource)
    space.gone(resource)


@pytest.mark.parametrize(
    ("maker", "words"),
    [
        ("kubectl", "field manager kubectl-create"),
        ("helm", "Helm release billing"),
        ("controller", "ConfigMap parent"),
    ],
)
def test_a_name_clash_is_refused_and_names_the_maker(space, maker, words):
    theirs = m.secret("login", {"password": "theirs"}, notes=HELM if maker == "helm" else None)
    if maker == "controller":
        theirs["metadata"] |= controlled_by(space.apply(m.config_map("parent")))["metadata"]
    space.kubectl("create", "-f", "-", input=m.text(theirs))
    before, written = space.get(theirs), mset(m.secret("login", {"url": "ours"}))
    assert headings(diff(space, written)) == {"login": "refused"}
    apply = detail(resource := space.stalled(space.apply(written)), "login")["apply"]
    assert apply["reason"] == "OwnedByOther" and words in apply["message"] and "adopt" in apply["message"]
    removed(space, resource)
    assert space.get(theirs) == before


def test_adoption_leaves_an_owner_reference_which_then_keeps_the_object(space):
    child = m.config_map("child", {"theirs": "1"})
    child["metadata"] |= controlled_by(space.apply(m.config_map("parent")))["metadata"]
    space.kubectl("apply", "-f", "-", input=m.text(child))
    space.ready(space.set("app", m.config_map("child"), m.config_map("stays"), adopt=True))
    assert space.get(child)["metadata"]["ownerReferences"] == child["metadata"]["ownerReferences"]
    space.ready(space.set("app", m.config_map("stays")))
    assert owner_of(space.get(child)) is None


@pytest.mark.parametrize("way", ["Helm", "a misspelt mark", "a label"])
def test_what_was_claimed_or_marked_since_is_orphaned(space, way):
    space.ready(space.set("app", taken := m.config_map("taken"), m.config_map("stays")))
    marks = {
        "Helm": {"annotations": HELM},
        "a misspelt mark": {"annotations": {"applygate.dev/prunes": "Never"}},
        "a label": {"labels": {names.PRUNE: "Never"}},
    }
    space.patch(taken, {"metadata": marks[way]})
    written = mset(m.config_map("stays"))
    assert headings(diff(space, written)) == {"taken": "release"}
    space.ready(space.apply(written))
    assert owner_of(space.get(taken)) is None


def test_helms_annotation_in_our_own_manifest_keeps_nothing(space):
    space.ready(space.set("app", m.config_map("export", notes=HELM), m.config_map("stays")))
    space.ready(space.set("app", m.config_map("stays")))
    assert space.get(m.config_map("export")) is None


def test_an_orphan_is_free_for_a_set_until_someone_applies_it(space):
    bodies = [m.config_map("untouched"), m.config_map("applied")]
    removed(space, space.ready(space.set("old", *bodies, deletionPolicy="Orphan")))
    space.kubectl("apply", "-f", "-", input=m.text(bodies[1]))
    new = space.wait(space.set("new", *bodies), lambda body: body["status"]["summary"]["applied"] == 1)
    assert detail(space.stalled(new), "applied")["apply"]["reason"] == "OwnedByOther"
    assert owner_of(space.get(bodies[0])) and not owner_of(space.get(bodies[1]))


def test_an_apply_from_before_the_orphaning_does_not_stop_a_reinstall(space):
    old = space.ready(space.set("old", body := m.config_map("c"), deletionPolicy="Orphan"))
    space.apply(m.obj("v1", "ConfigMap", "c", notes={"injected": "yes"}), manager="injector")
    removed(space, old)
    space.ready(space.set("new", body))


@pytest.mark.parametrize("rules", [None, [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]])
def test_a_role_that_the_aggregation_controller_put_back_does_not_stop_a_reinstall(space, rules):
    def role(name, **rest):
        return m.obj("rbac.authorization.k8s.io/v1", "ClusterRole", f"{space.name}-{name}", **rest)

    space.apply(role("remnant", rules=rules), manager="clusterrole-aggregation-controller")
    space.apply(role("theirs", rules=rules, labels={"team": "a"}), manager="helm")
    rule = {"clusterRoleSelectors": [{"matchLabels": {"to": space.name}}]}
    bodies = [role(name, aggregationRule=rule) for name in ("remnant", "theirs")]
    space.stalled(space.set("app", *bodies, serviceAccountName=space.account()))
    until(lambda: owner_of(space.get(bodies[0])))
    assert not owner_of(space.get(bodies[1]))


def test_a_label_that_was_taken_off_is_only_drift(space):
    space.ready(space.set("app", body := m.config_map("c")))
    space.patch(body, {"metadata": {"labels": None}})
    until(lambda: owner_of(space.get(body)))


def test_two_sets_add_their_fields_to_an_administrators_namespace(space):
    def namespace(**labels):
        return m.obj("v1", "Namespace", f"{space.name}-shared", labels=labels, notes=ALWAYS)

    def labels():
        return {
            key: value
            for key, value in space.get(namespace())["metadata"]["labels"].items()
            if "/" not in key
        }

    bare = m.obj("v1", "Namespace", f"{space.name}-shared", labels={"admin": "1"})
    space.kubectl("apply", "-f", "-", input=m.text(bare))
    spec = {"serviceAccountName": space.account(), "adopt": True}
    sets = [space.ready(space.set(name, namespace(**{name: "1", "old": "1"}), **spec)) for name in ("a", "b")]
    assert labels() == {"admin": "1", "a": "1", "b": "1", "old": "1"}
    for name in "ab":
        space.ready(space.set(name, namespace(**{name: "2"}), **spec))
    assert labels() == {"admin": "1", "a": "2", "b": "2"}
    for each in sets:
        removed(space, each)
    assert "deletionTimestamp" not in space.get(namespace())["metadata"]


def test_the_default_account_keeps_others_pull_secrets_and_is_no_sign_of_an_install(space):
    def account(*secrets):
        listed = {"imagePullSecrets": [{"name": each} for each in secrets]} if secrets else {}
        return m.obj("v1", "ServiceAccount", "default", **listed)

    def pull_secrets():
        return [each["name"] for each in space.get(account())["imagePullSecrets"]]

    until(lambda: space.get(account()))
    space.patch(account(), account("platform"))
    first = space.ready(space.set("app", account("ours"), m.job("seed", notes=m.hook("post-install"))))
    assert first["status"]["history"][0]["event"] == "Install" and pull_secrets() == ["platform", "ours"]
    space.ready(space.set("app", account("next")))
    assert pull_secrets() == ["platform", "next"]
    removed(space, space.ready(space.set("app", account())))
    assert pull_secrets() == ["platform"]


def test_a_crd_of_no_set_is_used_as_it_is_or_not_at_all(space):
    crd, account = m.crd(space.group), space.account()
    space.kubectl("create", "-f", "-", input=m.text(crd))
    as_written = m.crd(space.group, notes=m.wave(-1) | ALWAYS)
    as_written["spec"]["preserveUnknownFields"] = False
    space.ready(space.set("app", as_written, serviceAccountName=account))
    newer = space.stalled(
        space.set("app", m.crd(space.group, versions=("v1", "v2")), serviceAccountName=account)
    )
    message = detail(newer, crd["metadata"]["name"])["apply"]["message"]
    assert "adopt" in message and "IfNotPresent" in message
    removed(space, newer)
    live = space.get(crd)
    assert (live["metadata"]["generation"], owner_of(live)) == (1, None)


@pytest.mark.parametrize("automatic", [False, True])
def test_a_rollback_orphans_what_was_adopted_and_prunes_what_was_created(space, automatic):
    spec = {"adopt": True, "onFailure": "Rollback" if automatic else "Stay"}
    found, made = m.secret("found", {"key": "theirs"}), m.config_map("made")
    space.apply(found)
    space.wait(
        space.set("app", m.config_map("c"), **spec), lambda body: "sha256" in body["status"]["history"][0]
    )
    broken = m.service("web", ports=(), notes=m.wave(1))
    bad = space.stalled(space.set("app", m.config_map("c"), found, made, broken, **spec))
    if not automatic:
        assert cli("rollback", "mset/app", "--timeout", "45s", *at(space)).code == 0
    space.gone(made)
    until(lambda: owner_of(space.get(found)) is None)
    removed(space, bad)
    assert space.get(found)


def test_a_first_release_creates_a_missing_install_hook_but_runs_none(space):
    key, kept = (m.secret(name, {"k": "new"}, notes=m.hook("pre-install")) for name in ("key", "kept"))
    before = space.apply(m.secret("kept", {"k": "old"}))
    space.apply(m.config_map("data"))
    seed = m.job("seed", notes=m.hook("pre-install"))
    space.ready(space.set("app", m.config_map("data"), key, kept, seed, adopt=True))
    assert space.get(key) and space.get(kept) == before and space.get(seed) is None


def test_a_live_mark_against_deletion_stops_a_recreate(space):
    def frozen(value):
        return m.config_map("c", {"k": value}, immutable=True, notes={names.ON_IMMUTABLE: "Recreate"})

    space.ready(space.set("app", frozen("1")))
    space.annotate(frozen("1"), names.PRUNE, "Never")
    assert "not recreated" in detail(space.stalled(space.set("app", frozen("2"))), "c")["apply"]["message"]
    assert space.get(frozen("1"))["data"] == {"k": "1"}
