"""What is left out of a manifest after its hash is taken, and what an autoscaler scales."""

import pytest

from applygate.model import fields, names, objects
from applygate.model.objects import ObjectId
from applygate.plan import autoscalers, exports
from tests.support import manifests as m
from tests.support.plans import plan, whole_plan

UID = "0b6f6a52-1c0e-4c7e-9d57-3f1d2a9c8e11"
ADMISSION = "admissionregistration.k8s.io/v1"


def sent(body):
    (step,) = plan(body).values()
    return step.body


def with_metadata(body, **more):
    return body | {"metadata": body["metadata"] | more}


def hooks(*bundles, **rest):
    listed = [{"name": f"h{n}", "clientConfig": {"caBundle": each}} for n, each in enumerate(bundles)]
    return m.obj(ADMISSION, "ValidatingWebhookConfiguration", "guard", webhooks=listed, **rest)


def exported_job(**spec):
    generated = {"batch.kubernetes.io/controller-uid": UID}
    job = m.job("report", labels=generated, spec={"selector": {"matchLabels": generated}} | spec)
    job["spec"]["template"]["metadata"]["labels"] |= generated | {"controller-uid": UID, "job-name": "old"}
    return job


def token(notes):
    data = {"token": "dA==", "ca.crt": "Yw==", "extra": "eA=="}
    return m.obj("v1", "Secret", "robot", notes=notes, type="kubernetes.io/service-account-token", data=data)


OWNED = with_metadata(m.config_map("c", status={"a": 1}), ownerReferences=[{"uid": UID}])
LEFTOVERS = [
    m.deployment("agent", kind="DaemonSet", notes={"deprecated.daemonset.template.generation": "4"}),
    m.obj("v1", "PersistentVolumeClaim", "c", notes={"volume.kubernetes.io/selected-node": "n1"}),
    m.obj("v1", "PersistentVolume", "v", spec={"claimRef": {"name": "c", "uid": UID}}),
    m.config_map("c", notes={names.LAST_APPLIED: "{}"}),
    m.obj(
        "apiregistration.k8s.io/v1", "APIService", "v1.a.example.com", spec={"caBundle": None, "group": "a"}
    ),
    hooks("Cg==", "cmVhbA==", ""),
    exported_job(),
    token({"kubernetes.io/service-account.uid": UID}),
    with_metadata(OWNED, uid=UID),
]


@pytest.mark.parametrize("body", LEFTOVERS, ids=lambda body: body["kind"])
def test_a_leftover_is_hashed_and_not_sent_and_is_known_again(body):
    (step,) = plan(body).values()
    marks = {key: step.body["metadata"][key] for key in ("labels", "annotations")}
    metadata = step.body["metadata"] | body["metadata"]
    metadata |= {key: body["metadata"].get(key, {}) | ours for key, ours in marks.items()}
    whole = body | {"metadata": {key: value for key, value in metadata.items() if key != "uid"}}
    assert step.content_hash == names.short_hash(objects.packed(whole))
    changes = list(fields.changes(whole, step.body))
    assert changes and all(each.new is fields.ABSENT for each in changes)
    assert all(exports.is_left_out(step.id.group_kind, each.path, each.old) for each in changes)


def test_a_real_ca_bundle_is_sent_unless_an_export_shows_it_to_be_injected():
    def bundles(body):
        return [each["clientConfig"].get("caBundle") for each in sent(body)["webhooks"]]

    injected = hooks("cmVhbA==", notes={"cert-manager.io/inject-ca-from": "shop/guard"})
    assert bundles(hooks(None, "cmVhbA==")) == [None, "cmVhbA=="]
    assert (bundles(injected), bundles(with_metadata(injected, uid=UID))) == (["cmVhbA=="], [None])
    path = ("webhooks", 0, "clientConfig", "caBundle")
    assert not exports.is_left_out(objects.identify(injected).group_kind, path, "cmVhbA==")


def test_a_job_loses_its_selector_unless_that_is_manual():
    spec = sent(exported_job())["spec"]
    assert "selector" not in spec and spec["template"]["metadata"]["labels"] == {"app": "report"}
    assert sent(exported_job(manualSelector=True))["spec"] == exported_job(manualSelector=True)["spec"]


def test_what_an_author_wrote_is_sent():
    assert sent(OWNED)["metadata"]["ownerReferences"] == [{"uid": UID}]
    assert sent(token({}))["data"] == token({})["data"]
    assert sent(token({"kubernetes.io/service-account.uid": UID}))["data"] == {"extra": "eA=="}


@pytest.mark.parametrize("junk", [None, 3, "text", [None, {"clientConfig": 1}], {"selector": []}])
def test_a_malformed_manifest_is_left_for_the_server_to_refuse(junk):
    assert sent(hooks() | {"webhooks": junk})["webhooks"] == junk
    assert sent(m.job("j", labels={"controller-uid": UID}) | {"spec": junk})["spec"] == junk


def scaler(reference, **rest):
    return m.obj("keda.sh/v1alpha1", "ScaledObject", "load", spec={"scaleTargetRef": reference}, **rest)


@pytest.mark.parametrize(
    ("reference", "target"),
    [
        ({"name": "api"}, ("apps", "Deployment")),
        ({"name": "api", "kind": "StatefulSet"}, ("apps", "StatefulSet")),
        ({"name": "api", "kind": "Rollout", "apiVersion": "argoproj.io/v1"}, ("argoproj.io", "Rollout")),
        ({"name": "api", "kind": "ReplicationController", "apiVersion": "v1"}, ("", "ReplicationController")),
        ({"name": ["api"]}, None),
        ("api", None),
    ],
)
def test_the_target_of_an_autoscaler(reference, target):
    found = autoscalers.targets(scaler(reference, namespace="shop"))
    assert found == (target and ObjectId(*target, "shop", "api"))


def test_the_target_of_an_autoscaler_in_the_plan_is_marked():
    bodies = m.deployment("api", replicas=2), m.deployment("api", namespace="other")
    made = whole_plan(*bodies, scaler({"name": "api"}))
    assert [str(id_) for id_, step in made.steps.items() if step.autoscaled] == ["Deployment shop/api"]
