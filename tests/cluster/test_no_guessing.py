"""Nothing is deleted while another set may want it, or over what is to be kept, or for a list that failed."""

from tests.support import manifests as m
from tests.support.promises import is_true
from tests.support.space import Space, detail, message
from tests.support.waiting import until

SHARD, OWNER = "applygate.dev/shard", "applygate.dev/owner"
ALWAYS, NEVER = {"applygate.dev/prune": "Always"}, {"applygate.dev/prune": "Never"}
DATA, REST = m.config_map("data"), m.config_map("rest")


def unattended(space, name, **spec):
    """A set of a shard that has no operator."""
    return space.apply(m.obj(m.API, "ManifestSet", name, labels={SHARD: "down"}, spec=spec))


def uid(space, body):
    return space.get(body)["metadata"]["uid"]


def test_a_prune_waits_for_a_set_of_any_shard_that_could_claim_the_object(space):
    goes = m.config_map("goes")
    space.ready(space.set("old", DATA, REST, goes))
    original, neighbour = uid(space, DATA), Space(space.plane)
    new = unattended(space, "new", manifestsYaml=m.text(DATA))
    # None of these could: one has no rights here, and one is broken.
    unattended(neighbour, "far", manifests=[goes], serviceAccountName=neighbour.account(role=None))
    space.stalled(space.set("broken", manifestsYaml="goes: ["))
    old = space.reason(
        space.set("old", REST), "Progressing", f"may be moving to ManifestSet {space.name}/new"
    )
    space.gone(goes)
    space.patch(new, {"metadata": {"labels": {SHARD: None}}})
    space.ready(new)
    space.wait(old, lambda body: is_true(body, "Ready") and len(body["status"]["inventory"]) == 1)
    assert uid(space, DATA) == original
    neighbour.clear()


def test_a_deletion_waits_for_a_set_whose_source_is_on_its_way(space):
    old = space.ready(space.set("old", DATA))
    original = uid(space, DATA)
    new = space.reason(
        space.set("new", manifestsFrom=[{"kind": "ConfigMap", "name": "source"}]), "SourceNotReady"
    )
    space.delete(old)
    space.reason(old, "Deleting", "may be moving")
    space.apply(m.config_map("source", {"all.yaml": m.text(DATA)}))
    space.ready(new)
    space.gone(old)
    assert uid(space, DATA) == original


def test_a_prune_waits_for_a_set_that_our_watch_has_not_shown(proxied):
    space = proxied
    space.apply(m.config_map("source", {"all.yaml": m.text(DATA, REST)}))
    old = space.ready(space.set("old", manifestsFrom=[{"kind": "ConfigMap", "name": "source"}]))
    original = uid(space, DATA)
    space.proxy.silence("/manifestsets")
    new = space.set("new", DATA)
    space.apply(m.config_map("source", {"all.yaml": m.text(REST)}))
    space.reason(old, "Progressing", "may be moving")
    space.proxy.cut_watches()
    space.ready(new)
    assert uid(space, DATA) == original


def test_what_another_set_only_relies_on_is_released(space):
    space.ready(space.set("old", DATA, REST))
    original = uid(space, DATA)
    space.ready(space.set("new", m.config_map("data", notes={"applygate.dev/apply": "IfNotPresent"})))
    space.ready(space.set("old", REST))
    assert uid(space, DATA) == original and OWNER not in space.get(DATA)["metadata"].get("labels", {})


def test_a_crd_waits_for_a_suspended_object_and_stays_for_a_kept_one(space):
    account = space.account()
    kinds = {kind: m.crd(space.group, kind, notes=ALWAYS) for kind in ("Brake", "Keep", "Plain")}
    brake, keep, plain = (
        m.obj(f"{space.group}/v1", kind, "one", notes=NEVER if kind == "Keep" else None) for kind in kinds
    )
    space.ready(space.set("app", REST, *kinds.values(), brake, keep, plain, serviceAccountName=account))
    space.apply(m.obj(f"{space.group}/v1", "Plain", "by-hand"))
    space.annotate(brake, "applygate.dev/suspend", "incident")
    app = space.ready(space.set("app", REST, serviceAccountName=account))
    space.gone(kinds["Plain"])
    assert f"holds Brake {space.name}/one" in detail(app, f"brakes.{space.group}")["prune"]
    assert (
        space.get(keep)
        and space.get(brake)
        and OWNER not in space.get(kinds["Keep"])["metadata"].get("labels", {})
    )

    space.annotate(brake, "applygate.dev/suspend", None)
    space.gone(brake)
    space.request_again(app)
    space.gone(kinds["Brake"])


def test_a_namespace_stays_for_a_claim_or_for_another_sets_object(space):
    account = space.account()
    homes = {
        word: m.obj("v1", "Namespace", f"{space.name}-{word}", notes=ALWAYS)
        for word in ("claim", "shared", "plain")
    }
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = m.obj(
        "v1",
        "PersistentVolumeClaim",
        "data",
        namespace=f"{space.name}-claim",
        notes={"applygate.dev/health": "Skip"},
        spec=spec,
    )
    web = (
        m.deployment("web", namespace=f"{space.name}-plain"),
        m.service("web", namespace=f"{space.name}-plain"),
    )
    app = space.ready(space.set("app", *homes.values(), claim, *web, serviceAccountName=account))
    theirs = m.config_map("theirs", namespace=f"{space.name}-shared")
    space.ready(space.set("other", theirs, serviceAccountName=account))
    space.delete(app)
    until(lambda: (space.get(homes["plain"]) or {"status": {}})["status"].get("phase") != "Active")
    until(
        lambda: all(OWNER not in space.get(homes[word])["metadata"]["labels"] for word in ("claim", "shared"))
    )
    assert [space.get(homes[word])["status"]["phase"] for word in ("claim", "shared")] == ["Active", "Active"]


def test_a_search_goes_on_past_a_failed_list_and_a_restart_and_believes_only_the_account(proxied):
    space, neighbour = proxied, Space(proxied.plane)
    account, stale = space.account(role="edit", everywhere=False), m.service("stale")
    app = space.ready(space.set("app", REST, stale, serviceAccountName=account))
    owner = space.get(REST)["metadata"]["labels"][OWNER]
    planted = m.config_map("planted", labels={OWNER: owner})
    neighbour.apply(planted, manager=f"applygate-{owner}")
    space.operator.kill()
    space.set("app", REST, serviceAccountName=account)
    space.patch(app, {"status": None}, "/status")
    space.proxy.fault = lambda request: 500 if request.path == "/api/v1/services" else None
    space.operator.start()
    assert "still being looked for: the proxy says 500" in message(space.ready(app))

    space.operator.kill()
    space.proxy.fault = lambda request: None
    space.operator.start()
    space.gone(stale)
    done = space.wait(app, lambda body: is_true(body, "Ready") and len(body["status"]["inventory"]) == 1)
    assert "unsearched" not in done["status"] and neighbour.get(planted)
