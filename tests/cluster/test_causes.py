"""What a set says of Pods and Namespaces that are stuck, and what it asks the server for to find out."""

from tests.support import manifests as m
from tests.support.space import detail


def says(name, words):
    return lambda body: words in str(detail(body, name))


def test_workloads_share_one_list_of_events_however_their_pods_change(space):
    names = "web", "api"
    app = space.set("app", *(m.deployment(name, "app:crash") for name in names))
    for name in names:
        space.wait(app, says(name, "CrashLoopBackOff"))
    space.run_pods("app=web", "running")
    [pod] = space.list("v1", "Pod", "labelSelector=app=web")
    about = {"kind": "Pod", "namespace": space.name, "uid": pod["metadata"]["uid"]}
    said = {"type": "Warning", "reason": "Unhealthy", "message": "the probe got a 503"}
    space.apply(m.obj("v1", "Event", "probe", involvedObject=about, **said))
    space.wait(app, says("web", "the probe got a 503"))
    lists = [each for each in space.requests() if each["verb"] == "list" and "/events" in each["requestURI"]]
    assert len(lists) == 1


def test_a_stuck_namespace_names_what_holds_it(space):
    inner = m.obj("v1", "Namespace", f"{space.name}-inner", notes={"applygate.dev/prune": "Always"})
    app = space.ready(space.set("app", inner, serviceAccountName=space.account()))
    blocker = m.config_map("blocker", namespace=inner["metadata"]["name"])
    blocker["metadata"]["finalizers"] = ["example.com/keep"]
    space.apply(blocker)
    space.delete(app)
    space.wait(app, says(inner["metadata"]["name"], "example.com/keep"))
    space.patch(blocker, {"metadata": {"finalizers": None}})
