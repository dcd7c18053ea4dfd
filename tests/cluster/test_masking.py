"""A made-up value shows in no status, Event, log or command output, wherever it is put."""

import base64
import hashlib
import json
import random

import pytest

from applygate.sandbox import api
from tests.cli.support import at, cli
from tests.cluster.test_tenants import acting_as, everything_said
from tests.support import admission, secret_places
from tests.support import manifests as m
from tests.support.space import RBAC, Space, detail, message
from tests.support.waiting import until
from tests.support.webhook import Webhook

SOURCE = [{"kind": "Secret", "name": "source"}]


def made_up(seed, length=18):
    return "".join(random.Random(seed).choices("QZXJKVW", k=length))


def assert_hidden(said, *values):
    for value in values:
        for form in (value, base64.b64encode(value.encode()).decode()):
            parts = [form[start : start + 8] for start in range(len(form) - 7)]
            assert not [said[max(said.find(each) - 200, 0) :][:300] for each in parts if each in said]


def test_no_refusal_shows_a_value_from_any_place(space, operator):
    def judge(request):
        if request["name"] in ("app", "source"):
            return None
        return f'User "x" cannot patch resource "y": {json.dumps(request["object"])}'

    values, bodies = [], []
    for number, (place, hold) in enumerate(secret_places.HOLDERS.items()):
        values.append(made_up(place))
        bodies.append(hold(values[-1]))
        bodies[-1]["metadata"]["name"] = f"held-{number}"
    with Webhook(space.plane, judge) as webhook:
        configuration = space.apply(webhook.configuration(space, ["secrets", "manifestsets"]))
        until(lambda: admission.refuses(space, m.secret("probe", {"word": "x"})))
        resource = space.set("app", *bodies)
        space.wait(resource, lambda body: body["status"].get("summary", {}).get("failed") == len(bodies))
        until(lambda: space.events("ApplyFailed"))
        outputs = [cli("status", "mset/app", *at(space))]
        outputs.append(cli("wait", "mset/app", "--timeout=1s", *at(space)))
        space.clear()
        as_set = m.obj(m.API, "ManifestSet", "app", spec={"manifests": bodies})
        outputs.append(cli("diff", "-f", "-", *at(space), input=m.text(as_set)))
        outputs.append(cli("apply", "-f", "-", *at(space), input=m.text(*bodies)))
        space.delete(configuration)
    for done in outputs:
        assert "denied the request" in " ".join((done.out + done.err).split())
        assert_hidden(done.out + done.err, *values)
    assert "denied the request" in everything_said(space, operator)
    assert_hidden(everything_said(space, operator), *values)


def test_a_pods_words_show_no_value_of_its_own_or_of_a_secret_beside_it(space, operator):
    own, old, new = made_up("own", 300), made_up("old"), made_up("new")
    hidden, plain = (
        m.obj("v1", "Pod", name, spec=m.template(name, "app:pending", restartPolicy="Never")["spec"])
        for name in ("hidden", "plain")
    )
    hidden["spec"]["containers"][0]["args"] = [own]
    space.apply(m.secret("source", {"all": m.text(hidden)}))
    for value in (old, new):
        resource = space.set("app", plain, m.secret("login", {"word": value}), manifestsFrom=SOURCE)
        space.wait(resource, lambda body: body["status"].get("summary", {}).get("applied") == 3)
    for pod, words in ((hidden, f"bad {own}"), (plain, f"bad {'.' * 82} {old} {'.' * 99} {new}")):
        ended = {"terminated": {"exitCode": 1, "message": words}}
        container = {"name": "c", "image": "app", "imageID": "", "ready": False, "restartCount": 0}
        status = {"phase": "Failed", "containerStatuses": [container | {"state": ended}]}
        space.patch(pod, {"status": status}, "/status")
    space.wait(resource, lambda body: message(body).count("bad ") == 2)
    files = m.text(plain, m.secret("login", {"word": new, "last": old}))
    waited = cli("wait", "-f", "-", "--timeout=5s", *at(space), input=files)
    assert "bad " in waited.out + waited.err
    assert_hidden(everything_said(space, operator) + waited.out + waited.err, own, old, new)


def test_values_from_a_secret_source_stay_masked_until_they_are_replaced(space, operator):
    value = made_up("moved")
    space.apply(m.secret("source", {"all": m.text(m.config_map("c", {"word": value}, immutable=True))}))
    space.ready(space.set("app", manifestsFrom=SOURCE))
    body = space.stalled(space.set("app", m.config_map("c", {"word": "public"}, immutable=True)))
    assert detail(body, "c")["apply"]["fields"][0]["live"] == '"***"'
    assert_hidden(everything_said(space, operator), value)


def test_a_refused_deletion_that_looks_like_rbac_is_withheld(space, operator):
    value = made_up("deleted")
    space.ready(space.set("app", m.secret("s", {"word": value})))
    words = """'secrets "s" is forbidden: User "x" cannot delete resource ' + string(oldObject.data.word)"""
    admission.policy(space, "false", words, operations=["DELETE"], resources=["secrets"])
    space.reason(space.set("app", m.config_map("other")), "PruneFailed", f"by {space.name} (")
    assert_hidden(everything_said(space, operator), value)


def test_a_gate_with_no_account_sees_no_manifest_patch_or_hash(space):
    patches = [{"target": {"kind": "Secret"}, "patch": "stringData: {more: x}"}]
    text = m.text(m.config_map("c"))
    app = space.set("app", m.secret("s", {"pin": "1"}), manifestsYaml=text, patches=patches, revision="r1")
    space.annotate(app, "kubectl.kubernetes.io/last-applied-configuration", json.dumps(app["spec"]))
    space.ready(app)
    hidden = [
        "cel=self.spec.manifests[0].stringData.pin == '1'",
        "cel=has(self.spec.manifestsYaml) || has(self.spec.patches)",
        "cel=self.metadata.annotations.size() > 0",
        "jsonpath={..pin}",
        "jsonpath={.metadata.managedFields}",
        "jsonpath={.status.history[0].digest}",
        "jsonpath={.status.inventory[0]}",
    ]
    shown = [
        "healthy",
        "condition=Ready",
        "jsonpath={.status.revision}=r1",
        "cel=self.status.summary.total == 2",
    ]
    checks = [m.check(app, each) for each in hidden + shown]
    space.ready(space.gate("trusted", *checks, serviceAccountName=space.account()))
    results = space.wait(space.gate("plain", *checks), bool)["status"]["checks"]
    assert [each["state"] for each in results] == ["Pending"] * len(hidden) + ["Met"] * len(shown)
    assert "Without serviceAccountName" in results[len(hidden) - 1]["message"]


def test_a_refusal_is_the_same_whether_or_not_a_neighbour_has_the_object(space):
    neighbour = Space(space.plane)
    neighbour.ready(neighbour.set("app", m.config_map("there"), m.service("there")))
    space.apply(m.obj("v1", "ServiceAccount", "nobody"))
    bodies = [make(name) for make in (m.config_map, m.service) for name in ("there", "absent")]
    resource = space.set("peek", *bodies, targetNamespace=neighbour.name, serviceAccountName="nobody")

    def refusals():
        return sum(each.get("responseStatus", {}).get("code") == 403 for each in neighbour.requests())

    # The first tries may be quicker than the cache.
    until(lambda: refusals() >= 3 * len(bodies))
    space.reason(resource, "ApplyFailed")
    said = {
        each["apply"]["message"].replace(each["name"], "NAME")
        for version in space.sets.versions()
        for each in version["status"].get("objects", ())
        if "message" in each["apply"]
    }
    neighbour.clear()
    assert len(said) == 2 and all("cannot patch" in each for each in said)


def test_a_pinned_source_that_is_cut_anew_is_refused(space):
    dead, field = f"#{json.dumps(m.config_map('dead'))}\n", "immutable: false\n"
    first, last = m.text(m.config_map("a")), m.text(m.config_map("b"))
    digest = "sha256:" + hashlib.sha256((first + field + dead + last).encode()).hexdigest()
    pinned = [{"kind": "ConfigMap", "name": "source", "digest": digest}]
    space.apply(m.config_map("source", {"1": first + field + "#", "2": dead[1:] + last}))
    app = space.reason(space.set("app", manifestsFrom=pinned), "RenderFailed", "give other objects")
    space.apply(m.config_map("source", {"1": first + field + dead, "2": last}))
    space.ready(app)
    space.apply(m.config_map("source", {"1": first, "2": field + dead + last}))
    space.reason(app, "RenderFailed", "cut into other keys")
    assert not space.get(m.config_map("dead")) and "immutable" not in space.get(m.config_map("b"))


def test_the_shard_label_takes_the_same_right_as_the_spec(space):
    rules = [{"apiGroups": ["applygate.dev"], "resources": ["manifestsets", "waitgates"], "verbs": ["*"]}]
    space.apply(m.obj(f"{RBAC}/v1", "ClusterRole", space.name, rules=rules))
    user, strong = acting_as(space, space.account("ci", space.name, everywhere=False)), space.account()
    for resource in (
        space.set("app", m.config_map("c"), serviceAccountName=strong),
        space.gate("g", m.check(m.config_map("c")), serviceAccountName=strong),
    ):

        def label(who, value, key="applygate.dev/shard", resource=resource):
            return who.patch(resource, {"metadata": {"labels": {key: value}}})

        label(user, "blue", key="team")
        for before, after in ((None, "nowhere"), (None, ""), ("nowhere", "other"), ("nowhere", None)):
            label(space, before)
            with pytest.raises(api.StatusError, match="may not impersonate"):
                label(user, after)
        label(space, None)
