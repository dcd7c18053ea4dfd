"""A set applies its objects, and says how that went."""

import pytest

from applygate.model import times
from tests.support import manifests as m
from tests.support.promises import condition, entries, is_true
from tests.support.space import detail, message
from tests.support.waiting import until


def test_a_set_becomes_ready_and_kubectl_shows_it(space):
    spec = {
        "manifests": [m.config_map("settings")],
        "manifestsYaml": m.text(m.deployment("web"), m.service("web")),
    }
    space.kubectl("apply", "-f", "-", input=m.text(m.obj(m.API, "ManifestSet", "shop", spec=spec)))
    space.kubectl("wait", "--for=condition=Ready", "mset/shop", "--timeout=45s")

    status = space.get(m.obj(m.API, "ManifestSet", "shop"))["status"]
    assert status["summary"] == {
        "total": 3,
        "applied": 3,
        "failed": 0,
        "skipped": 0,
        "healthy": 3,
        "omitted": 0,
    }
    assert space.get(m.deployment("web"))["status"]["readyReplicas"] == 1
    header, row = space.kubectl("get", "mset").stdout.splitlines()
    assert header.split()[:7] == ["NAME", "READY", "REASON", "TOTAL", "APPLIED", "FAILED", "HEALTHY"]
    assert row.split()[:7] == ["shop", "True", "Succeeded", "3", "3", "0", "3"]
    until(lambda: space.events("Succeeded"))


def test_a_new_object_and_a_changed_one_take_one_write_each(space):
    maps = [m.config_map(f"c{number}") for number in range(20)]
    space.ready(space.set("app", *maps))
    assert len(until(lambda: len(writes := space.writes()) >= 20 and writes)) == 20
    space.ready(space.set("app", m.config_map("c0", {"mode": "test"}), *maps[1:]))
    writes = until(lambda: space.writes()[20:])
    assert [each["objectRef"]["name"] for each in writes] == ["c0"]


def test_the_inventory_lists_an_object_before_it_exists(space):
    space.ready(space.set("app", m.config_map("first")))
    created = int(space.get(m.config_map("first"))["metadata"]["resourceVersion"])
    listed = next(body for body in space.sets.versions() if entries(body))
    assert int(listed["metadata"]["resourceVersion"]) < created


def test_namespaces_and_crds_come_before_what_needs_them(space):
    there = f"{space.name}-there"
    bodies = [
        m.obj(f"{space.group}/v1", "Widget", "w"),
        m.obj(f"{space.group}/v1", "Region", "r"),
        m.config_map("c"),
    ]
    bodies += [
        m.crd(space.group),
        m.crd(space.group, "Region", scope="Cluster"),
        m.obj("v1", "Namespace", there),
    ]
    body = space.ready(space.set("app", *bodies, targetNamespace=there, serviceAccountName=space.account()))
    assert detail(body, "w")["namespace"] == there and "namespace" not in detail(body, "r")
    assert not any(condition(each, "Applied").get("status") == "False" for each in space.sets.versions())


def test_what_was_written_is_what_is_applied(space):
    space.apply(m.crd(space.group))
    odd = "tea \U0001f375, next\u0085line, del\x7f, sep\u2028, bom\ufeff"
    spec = {"none": None, "word": "null", "number": "010", "odd": odd, "big": 2**53 + 1}
    widget = m.obj(f"{space.group}/v1", "Widget", "w", spec=spec)
    space.ready(space.set("app", manifestsYaml=m.text(widget), serviceAccountName=space.account()))
    assert space.get(widget)["spec"] == spec


def test_unparsable_text_names_its_line_and_touches_nothing(space):
    space.ready(space.set("app", manifestsYaml=m.text(m.config_map("a"), m.config_map("b"))))
    before = space.list("v1", "ConfigMap", "labelSelector=applygate.dev/owner")
    broken = m.text(m.config_map("a", {"mode": "new"})) + "---\nkind: ConfigMap\ndata:\n\tkey: value\n"
    body = space.stalled(space.set("app", manifestsYaml=broken))
    assert condition(body, "Ready")["reason"] == "RenderFailed"
    assert "manifestsYaml, document 2, line 10" in message(body)
    assert len(entries(body)) == 2 and not any(entry.leaving for entry in entries(body).values())
    assert space.list("v1", "ConfigMap", "labelSelector=applygate.dev/owner") == before


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (m.deployment("web", spec={"replica": 2}), "spec.replica"),
        (m.deployment("web", replicas="two"), "spec.replicas"),
        (m.config_map("web", {"port": 80}), "data.port"),
        (m.config_map("Web_1"), "metadata.name"),
    ],
)
def test_a_malformed_manifest_is_invalid_at_once(space, body, words):
    resource = space.stalled(space.set("app", body, m.config_map("fine")))
    apply = resource["status"]["objects"][0]["apply"]
    assert (apply["state"], apply["reason"]) == ("Failed", "Invalid") and words in apply["message"]
    assert all(
        is_true(each, "Stalled")
        for each in space.sets.versions()
        if condition(each, "Applied").get("status") == "False"
    )
    space.wait(resource, lambda now: now["status"]["summary"]["applied"] == 1)


def test_an_empty_render_is_refused_unless_allowed(space):
    space.ready(space.set("app", m.config_map("a")))
    space.reason(space.set("app", manifestsYaml="# nothing\n"), "RenderFailed", "allowEmpty")
    assert space.get(m.config_map("a"))
    space.ready(space.set("app", manifestsYaml="# nothing\n", allowEmpty=True))
    assert space.get(m.config_map("a")) is None


def test_an_unknown_kind_stalls_only_at_the_timeout_and_recovers(space):
    widget = m.obj(f"{space.group}/v1", "Widget", "w")
    resource = space.set("app", widget, timeout="2s", serviceAccountName=space.account())
    assert detail(space.stalled(resource), "w")["apply"]["reason"] == "UnknownKind"
    first = next(
        each for each in space.sets.versions() if condition(each, "Applied").get("status") == "False"
    )
    assert is_true(first, "Reconciling")
    space.apply(m.crd(space.group, scope="Cluster"))
    body = space.wait(resource, lambda now: is_true(now, "Ready") and len(entries(now)) == 1)
    assert "namespace" not in detail(body, "w") and len(body["status"]["history"]) == 1


def test_a_missing_namespace_is_waited_for(space):
    there = f"{space.name}-later"
    resource = space.set("app", m.config_map("c"), targetNamespace=there, serviceAccountName=space.account())
    body = space.reason(resource, "ApplyFailed")
    assert detail(body, "c")["apply"]["reason"] == "NamespaceNotFound" and not is_true(body, "Stalled")
    space.apply(m.obj("v1", "Namespace", there))
    space.ready(resource)


def test_forbidden_says_what_to_grant_stalls_after_ten_seconds_and_recovers(space):
    account = space.account(role=None)
    resource = space.set("app", m.config_map("c"), serviceAccountName=account)
    body = space.reason(resource, "ApplyFailed", "Grant it get, create, patch and delete on configmaps")
    assert detail(body, "c")["apply"]["reason"] == "Forbidden"
    stalled = condition(space.stalled(resource), "Stalled")["lastTransitionTime"]
    assert times.parse(stalled) - times.parse(detail(body, "c")["apply"]["since"]) >= 9
    space.apply(space.binding(account, "edit"))
    space.wait(resource, lambda body: is_true(body, "Ready"), seconds=9)  # sooner than the next retry


def test_an_unhealthy_object_times_out_with_its_cause_and_recovers(space):
    resource = space.set("app", m.deployment("web", "app:unpullable"), timeout="1s")
    body = space.reason(resource, "TimedOut", "app:unpullable")
    assert is_true(body, "Stalled") and is_true(body, "Applied")
    space.run_pods("app=web", "ready")
    space.ready(resource)


def test_health_checks_replace_the_built_in_health(space):
    checks = [
        {
            "target": {"kind": "ConfigMap"},
            "for": "jsonpath={.data.state}=done",
            "failWhen": "cel=self.data.state == 'bad'",
        }
    ]
    resource = space.set("app", m.config_map("c"), healthChecks=checks)
    space.reason(resource, "Progressing", ".data.state")
    space.patch(m.config_map("c"), {"data": {"state": "bad"}})
    assert is_true(space.reason(resource, "Unhealthy"), "Stalled")
    space.patch(m.config_map("c"), {"data": {"state": "done"}})
    space.ready(resource)
    typo = [{"target": {"kind": "ConfigMap"}, "for": "jsonpath={.dtaa.state}=done"}]
    space.reason(space.set("app", m.config_map("c"), healthChecks=typo), "Unhealthy", "did you mean data")


def test_a_custom_resource_that_should_get_a_status_is_given_time(space):
    status = {
        "type": "object",
        "properties": {
            "conditions": {
                "type": "array",
                "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
            }
        },
    }
    space.apply(m.crd(space.group, schema={"type": "object", "properties": {"status": status}}))
    widget = m.obj(f"{space.group}/v1", "Widget", "w")
    resource = space.set("app", widget, serviceAccountName=space.account())
    body = space.wait(resource, lambda now: is_true(now, "Applied"))
    assert detail(body, "w")["health"]["state"] == "InProgress"
    space.patch(widget, {"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
    space.ready(resource, seconds=20)


def test_the_servers_warnings_reach_events(space):
    space.patch(
        m.obj("v1", "Namespace", space.name),
        {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}},
    )
    space.ready(space.set("app", m.deployment("web"), m.secret("inline", {"a": "b"})))
    assert "would violate PodSecurity" in until(lambda: space.events("ServerWarning"))[0]["message"]
    assert "is inline" in until(lambda: space.events("ManifestWarning"))[0]["message"]


def test_a_misspelt_annotation_value_is_refused(space):
    resource = space.set("app", m.config_map("c", notes={"applygate.dev/prune": "never"}))
    space.reason(resource, "RenderFailed", "must be Never or Always")


def test_kubectl_wait_never_passes_on_an_older_generation(space):
    space.ready(space.set("app", m.deployment("web")))
    gate = space.ready(space.gate("up", m.check(m.deployment("web"))))
    space.set("app", m.deployment("web", "app:running"))
    space.gate("up", m.check(m.config_map("absent"), "create"))
    for name in ("mset/app", f"gate/{gate['metadata']['name']}"):
        assert (
            "timed out"
            in space.kubectl("wait", "--for=condition=Ready", name, "--timeout=1s", check=False).stderr
        )
