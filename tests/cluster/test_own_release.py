"""A set does not overtake a dependency, finds its health checks by kubectl's names, and keeps servers up."""

import pytest

from tests.support import manifests as m
from tests.support.promises import is_true
from tests.support.waiting import until

NEEDS_DB = [{"kind": "ManifestSet", "name": "db"}]
SERVER = m.obj("v1", "Pod", "web", spec=m.template("web", "app:1")["spec"])


def test_a_dependency_gets_time_to_follow_and_a_restart_disturbs_nothing(alone):
    def send_app(revision):
        return alone.set("app", m.config_map("a", {"at": revision}), revision=revision, dependsOn=NEEDS_DB)

    alone.set("db", m.config_map("schema"), revision="1")
    rested = alone.ready(alone.set("rests", m.config_map("b"), revision="1", dependsOn=NEEDS_DB))
    app = alone.ready(send_app("1"))
    assert app["status"]["sharedRevisionWith"] == [f"ManifestSet {alone.name}/db"]
    alone.reason(send_app("2"), "DependencyNotReady", "to follow to revision 2")
    alone.operator.kill()
    alone.operator.start()
    alone.ready(alone.set("other", m.config_map("c")))  # the new operator is at work
    alone.set("db", m.service("broken", ports=()), revision="2")
    alone.reason(app, "DependencyNotReady", "Stalled")
    assert alone.get(m.config_map("a"))["data"] == {"at": "1"}
    alone.set("db", m.config_map("schema"), revision="2")
    alone.ready(app, seconds=15)
    versions = [each for each in alone.sets.versions() if each["metadata"]["name"] == "rests"]
    since = int(rested["metadata"]["resourceVersion"])
    assert all(
        is_true(each, "Ready") for each in versions if int(each["metadata"]["resourceVersion"]) >= since
    )


def test_a_health_check_takes_a_short_name_from_discovery_or_from_the_set_s_crd(space):
    crd = m.crd(space.group)
    crd["spec"]["names"]["shortNames"] = [short := f"w{space.name}"]
    spec = {
        "serviceAccountName": space.account(),
        "healthChecks": [{"target": {"kind": short}, "for": "jsonpath={.status.migrated}=true"}],
    }
    for name, more in (("with-crd", [crd]), ("without", [])):
        widget = m.obj(f"{space.group}/v1", "Widget", name, status={"state": "online"})
        space.reason(space.set(name, widget, *more, **spec), "Progressing", "migrated")


@pytest.mark.parametrize("word", ["succeed", "fail"])
def test_a_server_pod_that_is_drained_is_put_back(space, word):
    app = space.ready(space.set("app", SERVER))
    uid = space.patch(SERVER, {"metadata": {"finalizers": ["example.com/stopping"]}})["metadata"]["uid"]
    space.delete(SERVER)
    space.annotate(SERVER, "sandbox.applygate.dev/run", "pending")
    space.patch(SERVER, {"status": {"phase": {"succeed": "Succeeded", "fail": "Failed"}[word]}}, "/status")
    space.wait(app, lambda body: not is_true(body, "Ready"))
    space.patch(SERVER, {"metadata": {"finalizers": None}})
    until(lambda: (pod := space.get(SERVER)) and pod["metadata"]["uid"] != uid)
    space.ready(app)


@pytest.mark.parametrize("word", ["succeed", "fail"])
def test_a_server_pod_that_the_kubelet_has_stopped_is_replaced(space, word):
    app = space.ready(space.set("app", SERVER))
    uid = space.annotate(SERVER, "sandbox.applygate.dev/run", word)["metadata"]["uid"]
    until(lambda: (pod := space.get(SERVER)) and pod["metadata"]["uid"] != uid, 20)
    space.ready(app)
