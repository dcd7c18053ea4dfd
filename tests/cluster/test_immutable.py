"""A refused update names exactly the fields in the way."""

import copy
import json
from pathlib import Path

import pytest

from applygate.actions import diagnose
from applygate.sandbox import api
from tests.support import admission
from tests.support import manifests as m
from tests.support.faulty import kill_at, revive
from tests.support.promises import is_true
from tests.support.space import message
from tests.support.waiting import until
from tests.support.webhook import Webhook

CASES = [
    json.loads(line) for line in (Path(__file__).parents[1] / "data/immutable.jsonl").read_text().splitlines()
]


def refusal(space, before, after, **spec):
    space.wait(space.set("app", before, **spec), lambda body: is_true(body, "Applied"))
    body = space.wait(space.set("app", after, **spec), lambda now: is_true(now, "Stalled"))
    return body["status"]["objects"][0]["apply"], body


def in_force(space, binding, case):
    """A whole replacement with the case's change, less what the server refuses before it asks a policy."""
    probe = copy.deepcopy(case["after"])
    if "serviceName" in probe.get("spec", {}):
        probe["spec"]["serviceName"] = case["before"]["spec"]["serviceName"]

    def refused():
        try:
            space.api.request("PUT", f"{space.path(probe)}?dryRun=All", probe)
        except api.StatusError as refusal:
            return binding["metadata"]["name"] in refusal.message
        return False

    until(refused)


def paths(apply):
    return [field["path"] for field in apply.get("fields", ())]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_known_refusals(space, case):
    if case["id"] == "invalid-hidden-by-immutable" and not admission.refuses(space, case["after"]):
        pytest.skip("this version of Kubernetes does not validate claim templates")
    account = space.account()
    for body in case["setup"]:
        space.apply(body)
    space.wait(
        space.set("app", case["before"], serviceAccountName=account), lambda body: is_true(body, "Applied")
    )
    for binding in (each for each in case["setup"] if each["kind"].endswith("PolicyBinding")):
        in_force(space, binding, case)

    apply, body = refusal(space, case["before"], case["after"], serviceAccountName=account)
    assert apply["reason"] == case["reason"], apply["message"]
    assert paths(apply) == (case["fields"] if case["reason"] == "Immutable" else [])
    assert all(path in message(body) for path in paths(apply))
    if case["after"]["kind"] == "Secret":
        assert not any(value in json.dumps(body["status"]) for value in ("bmV3", "b2xk", "987654"))
    if case["after"]["kind"] == "Service":  # its address and port are free for the next run
        space.clear()
        space.delete(case["after"])


def test_the_model_case_names_the_label_alone_and_is_diagnosed_once(space):
    after = m.stateful_set("db", "app:2", claim_labels={"app": "myapp"})
    apply, body = refusal(space, m.stateful_set("db"), after)
    path = "spec.volumeClaimTemplates[0].metadata.labels.app"
    assert apply["fields"] == [{"path": path, "desired": '"myapp"'}]
    assert f'{path} (live absent, desired "myapp")' in message(body) and "app:2" not in message(body)
    assert message(body).endswith("RecreateOrphan to have it replaced while its Pods stay")

    until(lambda: len([each for each in space.writes() if each["responseStatus"]["code"] == 422]) >= 4)
    assert sum(each["verb"] == "create" and "dryRun" in each["requestURI"] for each in space.requests()) == 1


def test_a_reordered_list_is_blamed_only_where_order_is_fixed(space):
    def with_env(make, *names, **rest):
        body = make("x", **rest)
        body["spec"]["template"]["spec"]["containers"][0]["env"] = [
            {"name": name, "value": name} for name in names
        ]
        return body

    apply, _ = refusal(
        space, with_env(m.stateful_set, "A", "B"), with_env(m.stateful_set, "B", "A", claim_labels={"a": "b"})
    )
    assert paths(apply) == ["spec.volumeClaimTemplates[0].metadata.labels.a"]
    apply, _ = refusal(space, with_env(m.job, "A", "B"), with_env(m.job, "B", "A"))
    assert apply["fields"] == [
        {"path": "spec.template.spec.containers[0].env", "live": '["A","B"]', "desired": '["B","A"]'}
    ]


def test_a_webhook_that_fixes_a_field(space):
    def judge(request):
        old = request["oldObject"]
        return (
            "no"
            if request["name"] == "canary"
            or (old and old["data"]["zone"] != request["object"]["data"]["zone"])
            else None
        )

    with Webhook(space.plane, judge) as webhook:
        configuration = space.apply(webhook.configuration(space))
        until(lambda: admission.refuses(space, m.config_map("canary")))
        apply, _ = refusal(
            space, m.config_map("c", {"zone": "a", "x": "1"}), m.config_map("c", {"zone": "b", "x": "2"})
        )
        space.delete(configuration)
    assert apply["fields"] == [{"path": "data.zone", "live": '"a"', "desired": '"b"'}]


def test_the_dry_runs_are_bounded(space):
    before, after = (
        m.config_map("c", {f"k{n}": value for n in range(200)}, immutable=True) for value in "ab"
    )
    apply, _ = refusal(space, before, after)
    assert apply["reason"] == "Immutable" and "Some of these cannot be changed" in apply["message"]
    assert 0 < sum("dryRun" in each["requestURI"] for each in space.requests()) <= diagnose.MOST_DRY_RUNS


RECREATE = {"applygate.dev/on-immutable": "Recreate"}


def sealed(value, **rest):
    return m.config_map("c", {"mode": value}, immutable=True, notes=RECREATE, **rest)


def test_recreate_replaces_the_object_without_reporting_a_failure(space):
    space.ready(space.set("app", sealed("a")))
    uid = space.get(sealed("a"))["metadata"]["uid"]
    space.ready(space.set("app", sealed("b")))
    live = space.get(sealed("b"))
    assert live["data"] == {"mode": "b"} and live["metadata"]["uid"] != uid
    assert not any(is_true(each, "Stalled") for each in space.sets.versions())


def test_recreate_never_deletes_for_an_invalid_object_or_one_that_holds_data(space):
    apply, _ = refusal(space, sealed("a"), sealed("b", labels={"bad label": "x"}))
    assert apply["reason"] == "Invalid" and space.get(sealed("a"))["data"] == {"mode": "a"}

    def claim(storage_class):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        return m.obj(
            "v1",
            "PersistentVolumeClaim",
            "data",
            notes=RECREATE,
            spec=spec | {"storageClassName": storage_class},
        )

    apply, _ = refusal(space, claim("slow"), claim("fast"))
    assert "applygate.dev/prune: Always" in apply["message"]
    assert not any(each["verb"] == "delete" for each in space.writes())


def test_recreate_orphan_keeps_a_stateful_sets_pods_and_claims(space):
    def uids():
        return [
            [each["metadata"]["uid"] for each in space.list("v1", kind)]
            for kind in ("Pod", "PersistentVolumeClaim")
        ]

    notes = {"applygate.dev/on-immutable": "RecreateOrphan"}
    space.ready(space.set("app", m.stateful_set("db", notes=notes)))
    before = uids()
    space.ready(space.set("app", m.stateful_set("db", claim_labels={"app": "myapp"}, notes=notes)))
    assert space.get(m.stateful_set("db"))["spec"]["volumeClaimTemplates"][0]["metadata"]["labels"] == {
        "app": "myapp"
    }
    assert uids() == before and all(before)


def test_a_kill_between_the_delete_and_the_create_is_made_good(proxied):
    proxied.ready(proxied.set("app", sealed("a")))
    kill_at(proxied, lambda request: request.method == "DELETE")
    resource = proxied.set("app", sealed("b"))
    proxied.gone(sealed("a"))
    revive(proxied)
    proxied.ready(resource)
    assert proxied.get(sealed("b"))["data"] == {"mode": "b"}
