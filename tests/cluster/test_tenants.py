"""A user with rights in one namespace gains nothing outside it, and no Secret's value shows anywhere."""

import base64
import copy

import orjson
import pytest

from applygate.sandbox import api
from tests.support import admission
from tests.support import manifests as m
from tests.support.promises import entries
from tests.support.space import RBAC, Space, detail, message
from tests.support.waiting import until
from tests.support.webhook import Webhook

CANARY = "c4nary-s3cret-value"


def acting_as(space, account):
    """The same namespace, reached with that account's token."""
    user = copy.copy(space)
    user.api = api.Api(space.plane.server, space.plane.ca_file, space.plane.token_for(space.name, account))
    return user


@pytest.fixture
def tenant(space):
    return acting_as(space, space.account("tenant", "edit", everywhere=False))


@pytest.fixture
def neighbour(space):
    other = Space(space.plane)
    other.private = other.apply(
        m.config_map("private", {"word": CANARY}, namespace=other.name, labels={"a": "b"})
    )
    return other


def everything_said(space, operator):
    said = [each["status"] for each in space.sets.versions() + space.gates.versions()] + space.events()
    return orjson.dumps(said).decode() + operator.log.read_text() + operator.get("/metrics")[1]


def assert_no_canary(space, operator):
    said = everything_said(space, operator)
    assert CANARY not in said and base64.b64encode(CANARY.encode()).decode()[:20] not in said


def test_a_set_reaches_nothing_outside_its_namespace(space, tenant, neighbour, operator):
    there, mine = neighbour.name, m.config_map("private", {"word": "mine"})
    move = [
        {
            "target": {"kind": "ConfigMap"},
            "patch": f"- {{op: add, path: /metadata/namespace, value: {there}}}",
        }
    ]
    binding = space.binding("tenant", "cluster-admin", everywhere=True)
    attempts = {
        "namespace": ([m.config_map("private", namespace=there)], {}),
        "target": ([mine], {"targetNamespace": there}),
        "patch": ([mine], {"patches": move}),
        "cluster": ([binding], {}),
        "disguised": ([binding | {"metadata": binding["metadata"] | {"namespace": space.name}}], {}),
        "role": ([space.binding("default", "cluster-admin")], {}),
        "account": ([m.config_map("private", namespace=there)], {"serviceAccountName": "tenant"}),
        "absent": (
            [m.config_map("private", namespace=there, notes={"applygate.dev/apply": "IfNotPresent"})],
            {},
        ),
    }
    for name, (bodies, spec) in attempts.items():
        body = space.reason(tenant.set(name, *bodies, **spec), "ApplyFailed")
        assert body["status"]["objects"][0]["apply"]["reason"] == "Forbidden", name
        assert "health" not in body["status"]["objects"][0]
    for name in (f"../../{there}/configmaps/private", "..", "a%2Fb"):
        space.reason(tenant.set("path", m.config_map(name)), "RenderFailed")
    space.reason(
        tenant.set("path", m.config_map("private", namespace=f"{space.name}/../{there}")), "RenderFailed"
    )
    space.stalled(
        tenant.set("path", m.obj(f"../../api/v1/namespaces/{there}", "ConfigMap", "private"), timeout="1ms")
    )

    for body in space.list(m.API, "ManifestSet"):
        tenant.delete(body)
        space.gone(body)
    assert neighbour.get(neighbour.private) == neighbour.private and not space.get(binding)
    assert_no_canary(space, operator)


def test_a_gate_or_dependency_learns_nothing_from_a_shared_watch(space, tenant, neighbour, operator):
    read = m.check(neighbour.private, "jsonpath={.data.word}")
    neighbour.ready(neighbour.gate("own", read))  # the watch that the tenant's gates would share
    selected = {
        "target": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": neighbour.name, "selector": {}},
        "for": read["for"],
    }
    for spec in ({}, {"serviceAccountName": "tenant"}):
        body = space.reason(
            tenant.gate(
                "g",
                read,
                selected,
                m.check(m.config_map("absent", namespace=neighbour.name), "delete"),
                **spec,
            ),
            "Forbidden",
        )
        assert {each["reason"] for each in body["status"]["checks"]} == {"Forbidden"}
        after = [{"kind": "WaitGate", "name": "own", "namespace": neighbour.name}]
        space.reason(
            tenant.set("s", m.config_map("c"), dependsOn=after, **spec), "DependencyNotReady", "Forbidden"
        )
    neighbour.clear()
    assert_no_canary(space, operator)


def test_listing_anothers_object_does_not_hold_up_its_prune(space, tenant, neighbour):
    theirs = m.config_map("theirs", namespace=neighbour.name, notes=m.wave(1))
    neighbour.ready(neighbour.set("app", theirs, m.config_map("stays")))
    space.wait(tenant.set("app", m.job("slow", "task:running"), theirs, serviceAccountName="tenant"), entries)
    neighbour.ready(neighbour.set("app", m.config_map("stays")))
    assert not neighbour.get(theirs)
    neighbour.clear()


def test_a_tenant_cannot_write_status_and_view_does_not_show_sets(space, tenant):
    resource = space.ready(tenant.set("app", m.config_map("c")))
    with pytest.raises(api.StatusError, match="403"):
        tenant.patch(resource, {"status": {"inventory": []}}, "/status")
    viewer = acting_as(space, space.account("viewer", "view", everywhere=False))
    assert viewer.list(m.API, "WaitGate") == []
    with pytest.raises(api.StatusError, match="403"):
        viewer.list(m.API, "ManifestSet")


def test_the_policy_asks_for_the_right_to_impersonate(space):
    rules = [{"apiGroups": ["applygate.dev"], "resources": ["manifestsets", "waitgates"], "verbs": ["*"]}]
    space.apply(m.obj(f"{RBAC}/v1", "ClusterRole", space.name, rules=rules))
    user, strong = (
        acting_as(space, space.account("ci", space.name, everywhere=False)),
        space.account("strong"),
    )
    check = m.check(m.config_map("c"))
    existing = space.set("existing", m.config_map("c"), serviceAccountName=strong)
    refused = [
        lambda: user.set("new", m.config_map("c"), serviceAccountName=strong),
        lambda: user.set("new", m.config_map("c")),
        lambda: user.gate("new", check, serviceAccountName=strong),
        lambda: user.patch(existing, {"spec": {"manifestsYaml": "# mine"}}),
    ]
    for attempt in refused:
        with pytest.raises(api.StatusError, match="may not impersonate"):
            attempt()
    user.set("own", m.config_map("d"), serviceAccountName="ci")
    user.gate("own", check, serviceAccountName="ci")
    user.request_again(existing)


def test_revoking_an_account_takes_effect(space, operator):
    account = space.account(role="edit", everywhere=False)
    space.apply(m.config_map("watched", {"word": "public"}))
    gate = space.ready(
        space.gate("g", m.check(m.config_map("watched"), "jsonpath={.data.word}"), serviceAccountName=account)
    )
    checks = [
        {"target": {"name": "checked"}, "for": "jsonpath={.data.word}=x", "failWhen": "jsonpath={.data.word}"}
    ]
    resource = space.set(
        "app", m.config_map("c"), m.config_map("checked"), serviceAccountName=account, healthChecks=checks
    )
    space.reason(resource, "Progressing", "checked")
    space.delete(space.binding(account, "edit"))
    until(lambda: not space.may(f"system:serviceaccount:{space.name}:{account}", "get", "", "configmaps"))
    for name in ("watched", "checked", "c"):
        space.patch(m.config_map(name), {"data": {"word": CANARY, "mode": "edited"}})
    space.reason(gate, "Forbidden")
    body = space.wait(resource, lambda now: now["status"]["summary"]["failed"] == 2)
    assert (
        detail(body, "c")["apply"]["reason"] == "Forbidden"
        and space.get(m.config_map("c"))["data"]["mode"] == "edited"
    )
    assert_no_canary(space, operator)


def test_a_secrets_value_shows_nowhere(space, operator):
    secret, account = m.secret("s", {"word": CANARY}, immutable=True), space.account()
    space.ready(space.set("app", secret))
    body = space.stalled(space.set("app", m.secret("s", {"word": f"{CANARY}-2"}, immutable=True)))
    assert detail(body, "s")["apply"]["fields"] == [
        {"path": "stringData.word", "live": '"***"', "desired": '"***"'}
    ]
    space.stalled(space.set("typed", m.secret("t", {"word": [CANARY]})))
    space.stalled(space.set("encoded", m.obj("v1", "Secret", "e", data={"word": CANARY})))
    space.stalled(
        space.set(
            "parsed", manifestsYaml=f"kind: Secret\napiVersion: v1\nstringData: {{a: {CANARY}, a: *{CANARY}}}"
        )
    )

    texts = {
        "broken": f"a: [{CANARY}\nb: !!int {CANARY}",
        "invalid": m.text(m.config_map("i", labels={"a": f"{CANARY}!"})),
    }
    texts["unhealthy"] = m.text(m.obj("v1", "Pod", "p", spec=m.template("p", f"{CANARY}:unpullable")["spec"]))
    space.apply(m.secret("source", texts))
    for key in texts:
        space.stalled(
            space.set(key, manifestsFrom=[{"kind": "Secret", "name": "source", "key": key}], timeout="2s")
        )

    space.reason(
        space.gate("plain", m.check(secret, "jsonpath={.data.word}")), "Forbidden", "only create and delete"
    )
    space.ready(space.gate("there", m.check(secret, "create")))
    space.ready(space.gate("bare", m.check(secret, "jsonpath={.data.word}"), serviceAccountName=account))
    space.reason(
        space.gate("differs", m.check(secret, "jsonpath={.data.word}=x"), serviceAccountName=account),
        "ValueDiffers",
    )
    space.wait(
        space.gate("cel", m.check(secret, "cel=int(self.data.word) > 0"), serviceAccountName=account), bool
    )
    app = m.obj(m.API, "ManifestSet", "app")
    for name, check in {
        "inline": "jsonpath={.spec.manifests[0].stringData.word}",
        "all": "jsonpath={.*}=x",
    }.items():
        space.wait(space.gate(name, m.check(app, check)), bool)
    assert "Immutable" in message(
        space.ready(
            space.gate("status", m.check(app, "jsonpath={.status.objects[0].apply.reason}=Immutable"))
        )
    )
    space.reason(
        space.gate(
            "absent",
            m.check(m.secret("none", {}), f"jsonpath={{.data.word}}={CANARY}"),
            serviceAccountName=account,
        ),
        "ObjectNotFound",
    )
    until(lambda: len(space.events()) >= 10)
    assert_no_canary(space, operator)


def test_a_webhook_that_quotes_old_and_new_values_is_masked(space, operator):
    def judge(request):
        values = [each["data"]["word"] for each in (request["object"], request["oldObject"]) if each]
        return f"refused {values}, or {[base64.b64decode(each).decode() for each in values]}"

    space.ready(space.set("app", m.secret("s", {"word": CANARY})))
    with Webhook(space.plane, judge) as webhook:
        configuration = space.apply(webhook.configuration(space, ["secrets"]))
        until(lambda: admission.refuses(space, m.secret("probe", {"word": "x"})))
        for word in ("another-value", f"{CANARY}\nsecond line"):
            assert "refused" in message(space.stalled(space.set("app", m.secret("s", {"word": word}))))
        space.clear()
        space.delete(configuration)
    assert "another-value" not in everything_said(space, operator)
    assert_no_canary(space, operator)


def test_a_refused_deletion_does_not_quote_an_object_from_a_secret_source(space, operator):
    space.apply(m.secret("source", {"all": m.text(m.config_map("hidden", {"word": CANARY}))}))
    space.ready(space.set("app", manifestsFrom=[{"kind": "Secret", "name": "source"}]))
    admission.policy(space, "false", "string(oldObject.data.word)", operations=["DELETE"])
    space.reason(space.set("app", m.config_map("other")), "PruneFailed", "withheld")
    assert_no_canary(space, operator)
