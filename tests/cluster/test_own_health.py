"""Health that is not this release's, what was not judged, and the operator's own rules."""

import uuid

import pytest
import yaml

from applygate.sandbox import operator as operators
from tests.support import manifests as m
from tests.support.promises import is_true
from tests.support.space import detail, message, watched_space
from tests.support.waiting import until

RUN = "sandbox.applygate.dev/run"


def after(value):
    return m.config_map("after", {"release": value}, notes=m.wave(1))


def web(image="app:1", word=None, kind="Deployment"):
    body = m.deployment("web", image, kind=kind)
    if word:
        body["spec"]["template"]["metadata"]["annotations"] = {RUN: word}
    return body


def has_rolled_out(space):
    live = space.get(web())
    seen = live["status"]["observedGeneration"] == live["metadata"]["generation"]
    return (
        seen
        and [live["status"].get(each) for each in ("replicas", "updatedReplicas", "readyReplicas")] == [1] * 3
    )


@pytest.mark.parametrize(
    ("good", "bad", "said"),
    [
        (web(), web("app:running"), "image was changed by kubectl"),
        # The bad release only leaves something out, so undoing it changes no field that the set holds.
        (web("app:running", "ready"), web("app:running"), "was added by kubectl"),
    ],
    ids=["changed", "added"],
)
def test_the_pods_that_an_undo_brings_back_do_not_count_for_the_bad_release(space, good, bad, said):
    drift = {"mode": "Ignore"}
    space.ready(space.set("app", good, after("good"), revision="good", drift=drift))
    app = space.set("app", bad, after("bad"), revision="bad", drift=drift)
    until(lambda: len(space.list("v1", "Pod")) == 2)
    space.kubectl("rollout", "undo", "deployment/web")
    until(lambda: has_rolled_out(space))
    space.reason(app, "Progressing", said)
    status = space.wait(space.set("app", bad, after("bad"), revision="bad", drift=drift, suspend=True), bool)[
        "status"
    ]
    assert (status["revision"], status["history"][0]["outcome"]) == ("good", "Progressing")
    assert space.get(after(""))["data"] == {"release": "good"}


def test_scaling_up_and_restarting_during_a_release_do_not_hold_it(space):
    app = space.set("app", web("app:running"), drift={"mode": "Report"})
    until(lambda: space.get(web()))
    space.kubectl("rollout", "restart", "deployment/web")
    space.kubectl("scale", "deployment/web", "--replicas=2")

    def all_made_ready():
        for pod in space.list("v1", "Pod"):
            space.kubectl(
                "annotate", "pod", pod["metadata"]["name"], f"{RUN}=ready", "--overwrite", check=False
            )
        return is_true(space.get(app), "Ready")

    until(all_made_ready)
    assert "spec.replicas" in message(space.get(app), "Drifted")


def test_what_no_rule_can_judge_is_counted_and_named(space):
    widget = m.obj(f"{space.group}/v1", "Widget", "w")
    body = space.ready(
        space.set("app", m.crd(space.group), widget, m.config_map("c"), serviceAccountName=space.account())
    )
    assert body["status"]["summary"]["unjudged"] == 1
    assert message(body) == f"3 objects applied; 2 healthy and 1 not judged: Widget {space.name}/w"
    assert detail(body, "w")["health"]["message"].startswith("not judged")
    space.patch(widget, {"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
    space.wait(body, lambda each: is_true(each, "Ready") and "unjudged" not in each["status"]["summary"])


def test_the_operators_rules_decide_for_sets_and_gates_unless_a_set_has_its_own(installed, tmp_path):
    rule = {"target": {"kind": "ConfigMap", "name": "db.*"}, "for": "jsonpath={.data.state}=up"}
    (tmp_path / "rules.yaml").write_text(yaml.dump([rule | {"failWhen": "cel=self.data.state == 'lost'"}]))
    shard, db = uuid.uuid4().hex[:8], m.config_map("db", {"state": "down"})
    with (
        operators.Operator(installed, f"--shard={shard}", f"--health-rules={tmp_path}/rules.yaml") as running,
        watched_space(installed, running, {"applygate.dev/shard": shard}) as space,
    ):
        space.reason(space.set("app", db), "Progressing", ".data.state=up")
        gate = space.reason(space.gate("g", m.check(db)), "ValueDiffers", ".data.state=up")
        space.ready(space.set("app", db, healthChecks=[{"target": {"name": "db"}, "for": "create"}]))
        space.reason(space.set("app", m.config_map("db", {"state": "lost"})), "Unhealthy")
        space.reason(gate, "CheckFailed")
        space.ready(space.set("app", m.config_map("db", {"state": "up"})))
        space.ready(gate)


def test_many_unready_objects_all_get_their_cause(space):
    pods = [m.obj("v1", "Pod", f"pod-{n}", spec=m.template("a", "app:pending")["spec"]) for n in range(20)]

    def causes(body):
        return [each.get("health", {}).get("message") for each in body["status"].get("objects", ())]

    def are_all_read(body):
        return len(causes(body)) == 20 and all(causes(body))

    space.wait(space.set("app", *pods), are_all_read)
