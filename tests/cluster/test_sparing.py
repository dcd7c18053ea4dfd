"""What a release does not delete although it has left the spec, and what it refuses outright."""

import pytest

from applygate.model import names
from tests.cli.support import mset
from tests.cli.test_diff import diff, headings
from tests.cluster.test_others_objects import controlled_by, owner_of
from tests.support import manifests as m
from tests.support.space import detail, message
from tests.support.waiting import until

SKIP = {names.HEALTH: "Skip"}
MAPS = [m.config_map(f"map-{number}") for number in range(8)]


def test_too_many_deletions_are_refused_before_any_write(space):
    space.ready(space.set("app", *MAPS))
    written = mset(m.config_map("map-0", {"mode": "changed"}), m.config_map("new"))
    foretold = diff(space, written, flags=["--fail-on-refusal"])
    assert foretold.code == 2 and headings(foretold)["map-7"] == "refused"
    assert headings(diff(space, written, flags=["--max-prune", "7"]))["map-7"] == "prune"
    said = message(space.reason(space.apply(written), "TooManyDeletions"))
    assert "7 of the last good release's 8" in said and "map-7" in said and "maxPrune to 7" in said
    assert space.get(MAPS[0])["data"] == MAPS[0]["data"] and space.get(m.config_map("new")) is None
    assert all(map(space.get, MAPS))
    space.ready(space.patch(written, {"spec": {"maxPrune": 7}}))
    assert not any(map(space.get, MAPS[1:]))


def test_what_is_marked_gone_or_taken_by_another_set_does_not_count(space):
    space.ready(space.set("app", *MAPS, drift={"mode": "Ignore"}))
    refused = space.reason(space.set("app", MAPS[0]), "TooManyDeletions")
    space.annotate(MAPS[1], names.PRUNE, "Never")
    space.delete(MAPS[2])
    space.ready(space.set("other", MAPS[3]))
    space.ready(refused)
    assert [bool(space.get(each)) for each in MAPS] == [True, True, False, True, *[False] * 4]


def test_a_blank_source_prunes_nothing_and_a_comment_does(space):
    def source(second):
        space.apply(m.config_map("source", {"a.yaml": m.text(MAPS[0]), "b.yaml": second}))

    source(m.text(MAPS[1]))
    resource = space.ready(space.set("app", manifestsFrom=[{"kind": "ConfigMap", "name": "source"}]))
    source(" \n")
    space.reason(resource, "TooManyDeletions", "key b.yaml holds nothing but whitespace")
    assert space.get(MAPS[1])
    source("# nothing here\n")
    space.gone(MAPS[1])


def claim(space, name, owner):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    body = m.obj("v1", "PersistentVolumeClaim", name, spec=spec)
    body["metadata"] |= controlled_by(owner)["metadata"]
    return space.apply(body)


def test_a_custom_resource_that_owns_a_claim_is_kept_like_the_claim(space):
    def database(name, **notes):
        return m.obj(f"{space.group}/v1", "Widget", name, notes=SKIP | notes)

    space.apply(m.crd(space.group))
    account = space.account()
    bodies = [database("indirect"), database("by-pod"), database("unwanted", **{names.PRUNE: "Always"})]
    space.ready(space.set("app", MAPS[0], *bodies, serviceAccountName=account))
    between = space.patch(space.apply(m.config_map("between")), controlled_by(space.get(bodies[0])))
    until(lambda: space.get(m.obj("v1", "ServiceAccount", "default")))
    pod = space.apply(m.obj("v1", "Pod", "worker", spec=m.template("worker", "app:1")["spec"]))
    space.patch(pod, controlled_by(space.get(bodies[1])))
    for name, owner in (("data", between), ("scratch", pod), ("old", space.get(bodies[2]))):
        claim(space, name, owner)
    written = mset(MAPS[0], serviceAccountName=account)
    assert headings(diff(space, written)) == {"indirect": "release", "by-pod": "prune", "unwanted": "prune"}
    space.ready(space.apply(written))
    assert owner_of(space.get(bodies[0])) is None and not any(map(space.get, bodies[1:]))
    assert "PersistentVolumeClaim" in until(lambda: space.events("Released"))[0]["message"]


def test_a_config_stays_while_a_pod_template_of_the_set_requires_it(space):
    def web(*sources):
        body = m.deployment("web", replicas=0)
        body["spec"]["template"]["spec"]["volumes"] = [{"name": "v", "projected": {"sources": list(sources)}}]
        return body

    login, extra = m.secret("login", {"k": "v"}), m.config_map("extra")
    uses = web({"secret": {"name": "login"}}, {"configMap": {"name": "extra", "optional": True}})
    space.ready(space.set("app", uses, login, extra))
    assert headings(diff(space, mset(uses))) == {"login": "held", "extra": "prune"}
    assert "Deployment" in detail(space.ready(space.set("app", uses)), "login")["prune"]
    assert space.get(login) and space.get(extra) is None
    space.ready(space.set("app", web()))
    assert space.get(login) is None


def vaults(space, fields, versions=("v1",), **rest):
    text = {"type": "string"}
    rule = {"type": "object", "properties": dict.fromkeys(fields, text)}
    spec = {name: text | ({"default": "hot"} if name == "tier" else {}) for name in fields}
    spec["rules"] = {"type": "array", "items": rule}
    status = {"type": "object", "properties": dict.fromkeys(fields, text)}
    schema = {
        "type": "object",
        "properties": {"spec": {"type": "object", "properties": spec}, "status": status},
    }
    return m.crd(space.group, "Vault", schema, versions=versions, **rest)


def vault(space, name, **content):
    return m.obj(f"{space.group}/v1", "Vault", name, notes=SKIP, **content)


@pytest.mark.parametrize(
    ("content", "field"),
    [
        ({"spec": {"keep": "7y"}}, "spec.keep"),
        ({"spec": {"rules": [{"keep": "7y"}]}}, "spec.rules[0].keep"),
        ({"spec": {"tier": "cold"}}, "spec.tier"),
        ({"spec": {"bucket": "b"}, "status": {"keep": "7y"}}, None),
    ],
)
def test_a_crd_may_not_drop_a_field_that_holds_data(space, content, field):
    account = space.account()
    space.ready(space.set("app", vaults(space, ["bucket", "keep", "tier"]), serviceAccountName=account))
    space.apply(vault(space, "theirs", **content))
    older = vaults(space, ["bucket"])
    written = mset(older, serviceAccountName=account)
    assert list(headings(diff(space, written)).values()) == ["refused" if field else "change"]
    if field:
        apply = detail(space.stalled(space.apply(written)), older["metadata"]["name"])["apply"]
        assert (
            apply["reason"] == "WouldLoseData" and field in apply["message"] and "theirs" in apply["message"]
        )
        older["metadata"]["annotations"] = {names.ALLOW_DATA_LOSS: "true"}
    space.ready(space.set("app", older, serviceAccountName=account))


def test_a_release_may_drop_a_field_from_its_crd_and_its_own_objects_together(space):
    account = space.account()
    before = vaults(space, ["bucket", "keep"]), vault(space, "ours", spec={"keep": "7y"})
    space.ready(space.set("app", *before, serviceAccountName=account))
    after = vaults(space, ["bucket"]), vault(space, "ours", spec={"bucket": "b"})
    space.ready(space.set("app", *after, serviceAccountName=account))


@pytest.mark.parametrize("holder", ["a person", "the object's maker"])
def test_a_release_may_not_drop_someone_elses_field_from_an_object_that_it_lists(space, holder):
    account, listed = space.account(), vault(space, "listed", spec={"bucket": "b"})
    ours = [listed] if holder == "a person" else []
    space.ready(space.set("app", vaults(space, ["bucket", "keep"]), *ours, serviceAccountName=account))
    space.apply(vault(space, "listed", spec={"keep": "7y"}), manager="kubectl")
    resource = space.set("app", older := vaults(space, ["bucket"]), listed, serviceAccountName=account)
    assert detail(space.stalled(resource), older["metadata"]["name"])["apply"]["reason"] == "WouldLoseData"
    assert space.get(listed)["spec"]["keep"] == "7y"


def test_diff_warns_of_a_version_that_a_set_still_applies(space):
    account = space.account()
    crd = vaults(space, ["bucket"], versions=("v2", "v1"))
    space.ready(space.set("app", crd, serviceAccountName=account))
    space.ready(space.set("tenant", vault(space, "old", spec={"bucket": "b"}), serviceAccountName=account))
    crd["spec"]["versions"][1]["served"] = False
    warnings = diff(space, mset(crd, serviceAccountName=account)).err
    assert "stops serving v1" in warnings and f"{space.name}/old" in warnings


def test_an_object_is_not_forgotten_while_discovery_lacks_its_kind(proxied):
    space, widget = proxied, m.obj(f"{proxied.group}/v1", "Widget", "w", notes=SKIP)
    space.apply(m.crd(space.group))
    account = space.account()
    space.ready(space.set("app", MAPS[0], widget, serviceAccountName=account))
    space.operator.kill()
    space.proxy.fault = lambda request: 404 if request.path.startswith(f"/apis/{space.group}") else None
    resource = space.set("app", MAPS[0], serviceAccountName=account)
    space.operator.start()
    space.reason(resource, "PruneFailed", "although the CRD")
    space.proxy.fault = lambda request: None
    space.gone(widget)


def test_an_object_is_forgotten_once_its_crd_is_gone(space):
    crd, account = space.apply(m.crd(space.group)), space.account()
    widget = m.obj(f"{space.group}/v1", "Widget", "w", notes=SKIP)
    space.ready(space.set("app", MAPS[0], widget, serviceAccountName=account))
    space.delete(crd)
    space.gone(crd)
    assert (
        space.ready(space.set("app", MAPS[0], serviceAccountName=account))["status"]["summary"]["total"] == 1
    )


def test_a_set_that_no_operator_plans_delays_a_prune_only_for_a_while(space):
    space.ready(space.set("app", *MAPS[:3]))
    spec = {"manifests": [MAPS[1]], "manifestsFrom": [{"kind": "ConfigMap", "name": "anything"}]}
    space.apply(m.obj(m.API, "ManifestSet", "stray", labels={names.SHARD: "mistyped"}, spec=spec))
    space.reason(space.set("app", MAPS[0]), "Progressing", "may be moving")
    space.gone(MAPS[2], seconds=60)
    until(lambda: owner_of(space.get(MAPS[1])) is None)


def test_undoing_a_refused_release_does_not_run_an_expired_job_again(alone):
    seed = m.job("seed", spec={"ttlSecondsAfterFinished": 1})
    alone.ready(alone.set("app", *MAPS, seed))
    alone.gone(seed)
    alone.reason(alone.set("app", m.config_map("blog")), "TooManyDeletions")
    alone.operator.kill()
    alone.operator.start()
    alone.ready(alone.set("app", *MAPS, seed))
    assert sum(each["objectRef"]["resource"] == "jobs" for each in alone.writes()) == 1


def test_a_secret_stays_while_a_volume_driver_requires_it(space):
    volumes = [
        {"name": "a", "csi": {"driver": "vault.example.com", "nodePublishSecretRef": {"name": "vault"}}},
        {"name": "b", "azureFile": {"secretName": "azure", "shareName": "files"}},
        {"name": "c", "flexVolume": {"driver": "example.com/cifs", "secretRef": {"name": "cifs"}}},
    ]
    web = m.deployment("web", spec={"template": m.template("web", "app:1", volumes=volumes)})
    secrets = [m.secret(name, {"key": "value"}) for name in ("vault", "azure", "cifs")]
    space.ready(space.set("app", web, *secrets))
    space.ready(space.set("app", web))
    assert all(map(space.get, secrets))


def test_diff_knows_that_a_kept_resource_keeps_its_crd(space):
    account, crd = space.account(), m.crd(space.group, notes={names.PRUNE: "Always"})
    widget = m.obj(f"{space.group}/v1", "Widget", "db", notes=SKIP)
    space.ready(space.set("app", MAPS[0], crd, widget, serviceAccountName=account))
    owner = {"apiVersion": widget["apiVersion"], "kind": "Widget", "name": "db"}
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = m.obj("v1", "PersistentVolumeClaim", "data", spec=spec)
    claim["metadata"]["ownerReferences"] = [owner | {"uid": space.get(widget)["metadata"]["uid"]}]
    space.apply(claim)
    smaller = mset(MAPS[0], serviceAccountName=account)
    assert list(headings(diff(space, smaller)).values()) == ["release", "release"]
    space.ready(space.apply(smaller))
    assert space.get(crd) and space.get(widget)
