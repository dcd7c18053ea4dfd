"""What a WaitGate waits for."""

import re

import pytest

from applygate.sandbox import api
from tests.support import manifests as m
from tests.support.promises import condition, is_true
from tests.support.space import Space, message
from tests.support.waiting import until


def widget(space, name="w", **rest):
    return m.obj(f"{space.group}/v1", "Widget", name, **rest)


def selecting(kind, labels, for_, api_version="v1", **rest):
    return {
        "target": {"apiVersion": api_version, "kind": kind, "selector": {"matchLabels": labels}},
        "for": for_,
        **rest,
    }


def test_pending_through_missing_kind_object_status_and_field(space):
    wanted = {"readyReplicas": 1, "state": "https://example.com", "ready": True}
    expressions = ("{.status.readyReplicas}=1", "{.status.state}=https://example.com", "{.status.ready}=true")
    gates = [
        space.gate(f"g{n}", m.check(widget(space), f"jsonpath={each}")) for n, each in enumerate(expressions)
    ]
    steps = [
        (lambda: None, "KindNotFound", ""),
        (lambda: space.apply(m.crd(space.group)), "ObjectNotFound", ""),
        (lambda: space.apply(widget(space)), "FieldAbsent", ""),
        (lambda: space.apply(widget(space, status={"phase": "Up"})), "FieldAbsent", "phase"),
    ]
    for act, reason, words in steps:
        act()
        for gate in gates:
            assert space.reason(gate, reason, words)["status"]["phase"] == "Pending"
    space.apply(widget(space, status=wanted))
    space.kubectl("wait", "--for=condition=Ready", "gate", "--all", "--timeout=45s")
    assert not any(is_true(each, "Stalled") for each in space.gates.versions())
    assert space.get(gates[0])["status"]["checks"][0]["observed"] == "1"


def test_an_unseen_resource_is_not_ready(space):
    unseen = m.obj(
        m.API,
        "WaitGate",
        "g",
        labels={"applygate.dev/shard": "nobody"},
        spec={"checks": [m.check(m.config_map("c"))]},
    )
    assert space.apply(unseen)["status"] == {"observedGeneration": -1}


def test_a_typo_fails_at_once_with_or_without_the_object(space):
    gate = space.gate("g", m.check(m.deployment("web"), "jsonpath={.status.readyReplica}=1"))
    assert is_true(space.reason(gate, "UnknownField", "did you mean readyReplicas"), "Stalled")
    space.apply(m.deployment("web"))
    gate = space.gate(
        "g", m.check(m.deployment("web"), "condition=Available", failWhen="jsonpath={.status.replcas}=0")
    )
    space.reason(gate, "UnknownField", "did you mean replicas")


def test_a_crd_upgrade_that_adds_the_field_revives_the_gate(space):
    def schema(*fields):
        return {
            "type": "object",
            "properties": {
                "status": {"type": "object", "properties": {each: {"type": "boolean"} for each in fields}}
            },
        }

    space.apply(m.crd(space.group, schema=schema("warm")))
    gate = space.gate("g", m.check(widget(space), "jsonpath={.status.ready}=true"))
    space.reason(gate, "UnknownField")
    space.apply(m.crd(space.group, schema=schema("warm", "ready")))
    space.reason(gate, "ObjectNotFound")
    space.apply(widget(space, status={"ready": True}))
    space.ready(gate)


def test_a_kind_that_is_removed_and_comes_back(space):
    space.apply(m.crd(space.group))
    space.apply(widget(space))
    there, gone = (
        space.ready(space.gate("there", m.check(widget(space), "create"))),
        space.gate("gone", m.check(widget(space), "delete")),
    )
    space.reason(gone, "ValueDiffers")
    space.delete(m.crd(space.group))
    space.reason(there, "KindNotFound")
    space.reason(gone, "KindNotFound")
    space.apply(m.crd(space.group))
    space.ready(gone)
    space.apply(widget(space))
    space.ready(there)


def test_selectors_count(space):
    every = space.gate("every", selecting("ConfigMap", {"step": "a"}, "jsonpath={.data.done}=yes"))
    two = space.gate("two", selecting("ConfigMap", {"step": "a"}, "jsonpath={.data.done}=yes", atLeast=2))
    none = space.ready(space.gate("none", selecting("ConfigMap", {"step": "a"}, "delete")))
    space.reason(every, "ObjectNotFound")
    space.apply(m.config_map("one", {"done": "yes"}, labels={"step": "a"}))
    space.ready(every)
    space.reason(two, "ObjectNotFound", "1 match")
    space.reason(none, "ValueDiffers", "one")
    space.apply(m.config_map("late", {"done": "no"}, labels={"step": "a"}))
    space.apply(m.config_map("two", {"done": "yes"}, labels={"step": "a"}))
    space.ready(two)
    space.reason(every, "ValueDiffers", "late")
    space.apply(m.config_map("late", {"done": "no"}, labels={"step": "b"}))
    space.ready(every)


def test_a_name_with_a_selector_pins_a_release(space):
    check = m.check(m.config_map("c"), "create")
    check["target"]["selector"] = {"matchExpressions": [{"key": "build", "operator": "In", "values": ["2"]}]}
    space.apply(m.config_map("c", labels={"build": "1"}))
    gate = space.reason(space.gate("g", check), "ObjectNotFound", "build=2")
    space.apply(m.config_map("c", labels={"build": "2"}))
    space.ready(gate)


def test_a_gate_is_level_triggered(space):
    space.apply(m.config_map("c", {"state": "bad"}))
    gate = space.gate(
        "g",
        m.check(m.config_map("c"), "cel=self.data.state == 'good'", failWhen="jsonpath={.data.state}=bad"),
    )
    space.reason(gate, "CheckFailed")
    space.apply(m.config_map("c", {"state": "good"}))
    space.ready(gate)
    space.delete(m.config_map("c"))
    space.reason(gate, "ObjectNotFound")
    space.apply(m.config_map("c", {"other": "x"}))
    space.reason(gate, "FieldAbsent")
    space.apply(m.config_map("c", {"state": "good"}))
    space.ready(gate)


def test_other_namespaces_and_cluster_scoped_kinds_need_an_account(space):
    other = Space(space.plane)
    other.apply(m.config_map("c"))
    checks = (
        m.check(m.config_map("c", namespace=other.name), "create"),
        m.check(m.obj("v1", "Namespace", other.name)),
    )
    body = space.reason(space.gate("g", *checks), "Forbidden", "Set spec.serviceAccountName")
    assert [each["reason"] for each in body["status"]["checks"]] == ["Forbidden", "Forbidden"]
    account = space.account(role=None)
    gate = space.reason(
        space.gate("g", *checks, serviceAccountName=account), "Forbidden", "Grant it get on configmaps"
    )
    space.apply(space.binding(account, "view", everywhere=True))
    space.ready(gate)


@pytest.mark.parametrize(
    ("image", "words"), [("app:crash", "CrashLoopBackOff|crash"), ("app:unpullable", "app:unpullable")]
)
def test_health_says_why_in_the_clusters_words(space, image, words):
    space.apply(m.deployment("web", image))
    space.wait(space.gate("g", m.check(m.deployment("web"))), lambda body: re.search(words, message(body)))
    assert re.search(words, space.kubectl("get", "gate", "--no-headers").stdout.splitlines()[0])


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_health_names_the_quota(space, kind):
    quota = space.apply(m.obj("v1", "ResourceQuota", "none", spec={"hard": {"pods": "0"}}))
    until(lambda: space.get(quota)["status"].get("used"))
    space.apply(m.deployment("web", kind=kind))
    space.wait(
        space.gate("g", m.check(m.deployment("web", kind=kind))),
        lambda body: "exceeded quota" in message(body),
    )


@pytest.mark.parametrize(
    "check",
    [
        m.check(m.config_map("c"), "Ready"),
        m.check(m.config_map("c"), "condition="),
        m.check(m.config_map("c"), "create", atLeast=2),
        m.check(m.config_map("a/b")),
        {"target": {"apiVersion": "v1", "kind": "Pod"}},
        {
            "target": {
                "apiVersion": "v1",
                "kind": "Pod",
                "selector": {"matchExpressions": [{"key": "a", "operator": "In"}]},
            }
        },
    ],
)
def test_the_crd_refuses_what_it_can_tell_is_malformed(space, check):
    with pytest.raises(api.StatusError, match=r"spec\.checks\[0\]"):
        space.gate("g", check)


@pytest.mark.parametrize("text", ["jsonpath={.status.phase=Up", "cel=self.data.(", "cel=1 + 1"])
def test_the_rest_is_an_invalid_check(space, text):
    space.apply(m.config_map("c"))
    assert (
        condition(space.stalled(space.gate("g", m.check(m.config_map("c"), text))), "Ready")["reason"]
        == "InvalidCheck"
    )


def test_costly_cel_is_stopped_and_other_gates_go_on(space):
    space.apply(m.config_map("c", {"a": "x" * 500_000}))
    hungry = "cel=[self.data.a]" + ".map(s, s.replace('x', 'xxxxxxxxxxxxxxxx'))" * 4 + ".size() > 0"
    gate = space.gate("hungry", m.check(m.config_map("c"), hungry))
    space.ready(space.gate("plain", m.check(m.config_map("c"), "cel=size(self.data) == 1")))
    space.reason(gate, "InvalidCheck")


def test_a_thousand_gates_hold_one_watch_which_closes_with_the_last(proxied):
    def watches():
        return int(
            float(re.search(r"^applygate_watches (\S+)", proxied.operator.get("/metrics")[1], re.M)[1])
        )

    idle = watches()
    for number in range(1000):
        last = proxied.gate(f"g{number}", m.check(m.config_map(f"c{number}"), "jsonpath={.data.mode}=live"))
    proxied.reason(last, "ObjectNotFound")
    proxied.apply(m.config_map("c999"))
    proxied.ready(last)
    opened = {
        query["resourceVersion"]
        for _, path, query in proxied.proxy.seen
        if path.endswith("/configmaps") and "watch" in query
    }
    assert watches() == idle + 1 and 1 <= len(opened) <= 3  # one, renewed each minute
    proxied.api.request("DELETE", proxied.path(last, collection=True))
    until(lambda: watches() == idle)


def test_after_a_restart_many_gates_share_a_list_and_none_misses_a_change(proxied):
    space, targets = proxied, [m.config_map(f"c{number:03}") for number in range(200)]
    gates = [
        space.gate(each["metadata"]["name"], m.check(space.apply(each), "jsonpath={.data.mode}=open"))
        for each in targets
    ]
    for gate in gates:
        space.reason(gate, "ValueDiffers")
    space.operator.kill()
    space.patch(targets[-1], {"data": {"mode": "open"}})
    space.delete(targets[-2])
    del space.proxy.seen[:]
    space.operator.start()
    space.ready(gates[-1])
    space.reason(gates[-2], "ObjectNotFound")
    read = [path for _, path, _ in space.proxy.seen]
    assert any(path.endswith("/configmaps/c199") for path in read), "only a read of its own opens a gate"
    lists = [query for _, path, query in space.proxy.seen if path.endswith("/configmaps")]
    assert any(query.get("limit") == "500" for query in lists)
    space.patch(targets[-3], {"data": {"mode": "open"}})
    space.ready(gates[-3])


def test_a_status_write_leaves_labels_and_annotations_with_their_manager(space):
    checks = [m.check(m.config_map("absent"), "create")]
    gate = m.obj(m.API, "WaitGate", "g", labels={"team": "a"}, notes={"note": "b"}, spec={"checks": checks})
    space.reason(space.apply(gate), "ObjectNotFound")
    metadata = space.apply(m.obj(m.API, "WaitGate", "g", spec={"checks": checks}))["metadata"]
    assert "labels" not in metadata and "annotations" not in metadata
