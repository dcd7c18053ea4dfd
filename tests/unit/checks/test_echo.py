"""Whether a controller's copy of the spec is current."""

import json

import kopf
import pytest

from applygate.checks.health.echo import matches_spec
from tests.unit.checks.statuses import resource

SOURCE = {"repoURL": "https://example.com/shop.git", "targetRevision": "v1"}
PLACE = {"name": "in-cluster", "namespace": "shop"}
IGNORED = {"ignoreDifferences": [{"kind": "Service", "jsonPointers": ["/spec"]}]}


def helm(**values):
    return {"source": SOURCE | {"helm": {"valuesObject": values}}}


@pytest.mark.parametrize(
    ("spec", "compared", "matches"),
    [
        ({"project": "shop", "syncPolicy": {"automated": {}}}, {}, True),
        ({"source": SOURCE | {"path": "", "directory": {"recurse": False}, "helm": {}}}, {}, True),
        ({}, {"source": SOURCE | {"directory": {"jsonnet": {}}}}, True),
        ({}, {"destination": PLACE | {"server": "https://kubernetes.default.svc"}}, True),
        ({"sources": [SOURCE]}, {"sources": [SOURCE], "source": {"repoURL": ""}}, True),
        (helm(a=1, b=None), helm(a=1), True),
        (IGNORED, IGNORED, True),
        (helm(a=1, b=False), helm(a=1), False),
        ({"source": SOURCE | {"targetRevision": "v2"}}, {}, False),
        ({}, {"source": SOURCE | {"path": "old"}}, False),
        ({"sources": [SOURCE]}, {}, False),
        ({"sources": [SOURCE]}, {"sources": [SOURCE, SOURCE]}, False),
        ({"destination": PLACE | {"namespace": "other"}}, {}, False),
        ({"destination": {"server": "https://example.com", "namespace": "shop"}}, {}, False),
        (IGNORED, {}, False),
        ({}, IGNORED, False),
        ({"sourceHydrator": {"drySource": SOURCE}}, {}, None),
    ],
)
def test_an_application_repeats_what_it_compared(spec, compared, matches):
    both = {"source": SOURCE, "destination": PLACE}
    status = {"sync": {"comparedTo": both | compared}, "controllerNamespace": "argocd"}
    assert matches_spec(resource("argoproj.io/v1alpha1/Application", status, both | spec)) is matches


@pytest.mark.parametrize(
    ("synced", "spec", "matches"),
    [
        ("2-ab", {}, True),
        ("1-ab", {"refreshInterval": "0h30m"}, False),
        ("1-ab", {"refreshInterval": "0s", "refreshPolicy": "OnChange"}, False),
        ("1-ab", {"refreshInterval": "0h0m0s"}, None),
        ("1-ab", {"refreshPolicy": "CreatedOnce"}, None),
        ("", {}, None),
    ],
)
def test_an_external_secret_names_the_generation_that_it_synced(synced, spec, matches):
    body = resource("external-secrets.io/v1/ExternalSecret", {"syncedResourceVersion": synced}, spec)
    body["metadata"]["generation"] = 2
    assert matches_spec(body) is matches


@pytest.mark.parametrize(
    "storage",
    [
        kopf.AnnotationsDiffBaseStorage(),
        kopf.AnnotationsDiffBaseStorage(prefix="a-rather-long-name-of-an-operator.shop.example.com"),
        kopf.StatusDiffBaseStorage(name="shop"),
    ],
)
def test_kopf_stores_the_spec_that_it_handled(storage):
    body = resource("example.com/v1/Widget", {"phase": "Ready"}, {"size": 1})
    assert matches_spec(body) is None
    patch = kopf.Patch()
    storage.store(body=kopf.Body(body), patch=patch, essence=storage.build(body=kopf.Body(body)))
    for key, value in patch.items():
        body[key] |= value
    body["metadata"]["labels"] = {"added": "later"}
    assert matches_spec(body) is True
    assert matches_spec(body | {"spec": {"size": 1, "fast": False}}) is False
    assert matches_spec(body | {"apiVersion": "apps/v1", "kind": "Deployment", "spec": {}}) is None


def test_kopf_has_not_handled_a_new_object_while_it_retries():
    record = {"started": "2030-01-01T00:00:00", "delayed": "2030-01-01T00:01:00", "purpose": "create"}
    body = resource("example.com/v1/Widget", {"phase": "Ready"})
    body["metadata"]["annotations"] = {"example.com/create": json.dumps(record, separators=(",", ":"))}
    assert matches_spec(body) is False


@pytest.mark.parametrize("stored", ["{", "[]", None, pytest.param("[" * 100_000, id="deep")])
def test_an_unreadable_copy_is_no_echo(stored):
    body = resource("example.com/v1/Widget", {"kopf": {"last-handled-configuration": stored}})
    assert matches_spec(body) is None
