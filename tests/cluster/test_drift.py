"""Outside changes: seen, repaired, reported or left alone."""

import pytest

from tests.support import admission
from tests.support import manifests as m
from tests.support.promises import condition, is_true
from tests.support.space import RBAC, detail, message
from tests.support.waiting import until
from tests.support.webhook import Webhook

C = m.config_map("c")
WITNESS = m.config_map("witness")
BRAKE = "applygate.dev/suspend"


def data(space):
    return (space.get(C) or {}).get("data")


def drifted(space, resource, words=""):
    return space.wait(
        resource,
        lambda body: words in condition(body, "Drifted").get("message", "\0") and condition(body, "Drifted"),
    )


def settle(space):
    """A later edit has been repaired, so the set has dealt with every earlier one."""
    space.patch(WITNESS, {"data": {"mode": "edited"}})
    until(lambda: space.get(WITNESS)["data"] == WITNESS["data"])


@pytest.mark.parametrize(
    "patch", [{"data": {"mode": "edited"}}, {"data": None}, {"metadata": {"labels": None}}, None], ids=str
)
def test_repair(space, patch):
    resource = space.ready(space.set("app", C))
    space.patch(C, patch) if patch else space.delete(C)
    until(lambda: space.events("DriftRepaired"))
    assert data(space) == C["data"] and space.get(C)["metadata"]["labels"]
    space.wait(resource, lambda body: is_true(body, "Ready") and not condition(body, "Drifted"))


def test_report_names_object_field_and_manager_and_a_request_repairs(space):
    resource = space.ready(space.set("app", C, drift={"mode": "Report"}))
    space.patch(C, {"data": {"mode": "edited"}}, manager="kubectl-edit")
    body = drifted(space, resource)
    assert message(body, "Drifted") == f"ConfigMap {space.name}/c: data.mode was changed by kubectl-edit"
    assert is_true(body, "Ready") and data(space) == {"mode": "edited"}
    space.patch(C, {"data": {"mode": "live"}})
    space.wait(resource, lambda now: not condition(now, "Drifted"))
    space.delete(C)
    assert detail(drifted(space, resource, "deleted"), "c")["health"]["state"] == "NotFound"
    space.request_again(resource)
    space.ready(resource)
    assert data(space) == C["data"]


def test_ignore_neither_repairs_nor_reports(space):
    resource = space.ready(space.set("app", C, WITNESS, drift={"mode": "Ignore"}))
    space.patch(C, {"data": {"mode": "edited"}})
    space.delete(WITNESS)
    space.reason(resource, "Progressing", "deleted")
    assert data(space) == {"mode": "edited"} and not any(
        condition(each, "Drifted") for each in space.sets.versions()
    )


def test_ignored_replicas_are_set_once_and_never_reset(space):
    drift = {"ignore": [{"target": {"kind": "Deployment"}, "paths": [".spec.replicas"]}]}

    def release(image, replicas):
        space.ready(space.set("app", m.deployment("web", image, replicas), WITNESS, drift=drift))
        return space.get(m.deployment("web"))["spec"]["replicas"]

    assert release("app:1", 2) == 2
    assert release("app:2", 5) == 2  # nobody else holds the field yet
    space.patch(m.deployment("web"), {"spec": {"replicas": 3}}, "/scale", manager="autoscaler")
    settle(space)
    assert release("app:3", 5) == 3
    assert not any("web" in condition(each, "Drifted").get("message", "") for each in space.sets.versions())


def test_what_is_not_drift(space):
    web = m.deployment("web")
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = {
        "requests": {"cpu": "0.5", "memory": "1024Mi"}
    }
    selector = {"clusterRoleSelectors": [{"matchLabels": {"part-of": space.name}}]}
    role = m.obj(f"{RBAC}/v1", "ClusterRole", space.name, aggregationRule=selector, rules=[])
    with Webhook(
        space.plane,
        lambda request: (
            [{"op": "replace", "path": "/data/mode", "value": "mutated"}]
            if request["name"] == "c"
            else "no"
            if request["name"] == "canary"
            else None
        ),
    ) as webhook:
        configuration = space.apply(webhook.configuration(space, kind="Mutating"))
        until(lambda: admission.refuses(space, m.config_map("canary")))
        space.ready(
            space.set(
                "app",
                web,
                role,
                C,
                WITNESS,
                m.secret("s", {"a": "b"}),
                m.service("web"),
                serviceAccountName=space.account(),
            )
        )
        rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
        space.apply(
            m.obj(
                f"{RBAC}/v1", "ClusterRole", f"{space.name}-part", labels={"part-of": space.name}, rules=rules
            )
        )
        until(lambda: space.get(role).get("rules"))
        space.patch(C, {"data": {"theirs": "x"}})
        space.kubectl("rollout", "restart", "deployment/web")
        settle(space)
        space.delete(configuration)
    assert data(space) == {"mode": "mutated", "theirs": "x"}
    assert {each["message"].split(":")[0] for each in until(lambda: space.events("DriftRepaired"))} == {
        f"ConfigMap {space.name}/witness"
    }
    assert len(until(lambda: len(writes := space.writes()) >= 7 and writes)) == 7


def test_string_data_is_watched_and_a_dropped_key_goes(space):
    space.ready(space.set("app", m.secret("s", {"a": "1", "b": "2"})))
    space.ready(space.set("app", m.secret("s", {"a": "1"})))
    space.patch(m.secret("s", {}), {"stringData": {"a": "edited"}})
    until(lambda: space.get(m.secret("s", {}))["data"] == {"a": "MQ=="})


def test_a_fight_backs_off_and_is_reported(space):
    resource = space.ready(space.set("app", C))

    def fight():
        space.patch(C, {"data": {"mode": "theirs"}}, manager="rival")
        return "backing off" in condition(space.get(resource), "Drifted").get("message", "")

    until(fight)
    assert "rival" in message(drifted(space, resource, "backing off"), "Drifted")
    until(lambda: data(space) == C["data"])


def test_once_a_release_has_succeeded_an_unhealthy_wave_holds_up_no_repair(space):
    late = m.config_map("c", notes=m.wave(1))
    space.ready(space.set("app", m.deployment("web"), late))
    space.run_pods("app=web", "running")
    resource = space.reason(m.obj(m.API, "ManifestSet", "app"), "Progressing")
    space.delete(late)
    until(lambda: space.get(late))
    space.reason(resource, "Progressing", "Deployment")


def test_a_finished_job_that_its_ttl_removed_is_not_run_again(alone):
    task = m.job("task", spec={"ttlSecondsAfterFinished": 0})
    resource = alone.ready(alone.set("app", task, WITNESS))
    alone.gone(task)
    alone.operator.kill()
    alone.operator.start()
    settle(alone)
    alone.ready(alone.set("app", task, WITNESS, C))
    assert sum(each["objectRef"]["resource"] == "jobs" for each in alone.writes()) == 1
    assert detail(alone.get(resource), "task")["health"]["state"] == "Current"


@pytest.mark.parametrize("by", ["spec", "annotation"])
def test_a_suspended_set_observes_and_writes_nothing(space, by):
    resource = space.ready(space.set("app", C, m.config_map("old")))
    if by == "annotation":
        space.annotate(resource, BRAKE, "incident 7")
    resource = space.set("app", C, m.config_map("new"), suspend=by == "spec")
    space.reason(resource, "Suspended", "incident 7" if by == "annotation" else "spec.suspend")
    space.patch(C, {"data": {"mode": "edited"}})
    assert not is_true(drifted(space, resource), "Ready") and len(space.writes()) == 2
    space.annotate(resource, BRAKE, None)
    space.ready(space.set("app", C, m.config_map("new")))
    assert data(space) == C["data"] and not space.get(m.config_map("old"))


def test_the_brake_on_a_live_object_stops_repair_update_and_prune(space):
    resource = space.ready(space.set("app", C, WITNESS))
    space.patch(C, {"metadata": {"annotations": {BRAKE: "hot fix"}}, "data": {"mode": "fixed"}})
    assert "hot fix" in message(drifted(space, resource))
    space.reason(space.set("app", m.config_map("c", {"mode": "next"}), WITNESS), "Suspended", "hot fix")
    assert "hot fix" in detail(space.ready(space.set("app", WITNESS)), "c")["prune"]
    assert data(space) == {"mode": "fixed"}
    space.annotate(C, BRAKE, None)
    space.gone(C)
