"""A patch that renames an object warns of the references that it leaves behind."""

import pytest

from applygate.render import patching
from applygate.render.manifests import Manifest
from tests.support import manifests as m


def rename(kind, old="old", new="new"):
    patch = f"[{{op: replace, path: /metadata/name, value: {new}}}]"
    return {"target": {"kind": kind, "name": old}, "patch": patch}


def warnings(bodies, *patches, secret=()):
    manifests = [Manifest(body, f"document {n}", n in secret) for n, body in enumerate(bodies)]
    return patching.patch(manifests, patches, {}).warnings


def user(spec, **rest):
    return m.obj("example.com/v1", "Widget", "user", spec=spec, **rest)


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("ConfigMap", {"volumes": [{"projected": {"sources": [{"configMap": {"name": "old"}}]}}]}),
        ("Secret", {"tls": [{"secretName": "old"}]}),
        ("Secret", {"imagePullSecrets": [{"name": "old"}]}),
        ("ServiceAccount", {"subjects": [{"kind": "ServiceAccount", "name": "old", "namespace": "shop"}]}),
        ("PersistentVolumeClaim", {"persistentVolumeClaim": {"claimName": "old"}}),
        ("Role", {"roleRef": {"kind": "Role", "name": "old"}}),
        ("Deployment", {"scaleTargetRef": {"name": "old"}}),
        ("Service", {"backend": {"service": {"name": "old"}}}),
    ],
)
def test_a_reference_counts_only_for_its_own_kind(kind, spec):
    bodies = [m.obj("v1", kind, "old"), m.obj("v1", "Other", "old"), user(spec)]
    (warning,) = warnings(bodies, rename(kind))
    assert f"{kind} old to new" in warning and "Widget user" in warning
    assert warnings(bodies, rename("Other")) == []


def test_no_warning_for_a_reference_that_still_holds():
    old, spec = m.obj("v1", "Secret", "old", namespace="shop"), {"secretName": "old"}
    follow = {"target": {"kind": "Widget"}, "patch": "[{op: replace, path: /spec/secretName, value: new}]"}
    heir = m.obj("v1", "Secret", "heir", namespace="shop")
    assert warnings([old, user(spec, namespace="other")], rename("Secret")) == []
    assert warnings([old, user(spec)], rename("Secret"), follow) == []
    assert warnings([old, heir, user(spec)], rename("Secret"), rename("Secret", "heir", "old")) == []


@pytest.mark.parametrize("secret", [0, 1])
def test_nothing_of_a_secret_source_is_quoted(secret):
    bodies = [m.obj("v1", "Secret", "hunter2"), user({"secretName": "hunter2"})]
    (warning,) = warnings(bodies, rename("Secret", "hunter2"), secret=[secret])
    assert "hunter2" not in warning and "document 0" in warning and "document 1" in warning
