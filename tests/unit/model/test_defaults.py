"""Where the CRDs may have defaults, and what counts as only restating a spec."""

import pytest

from applygate.model import base, crds, waitgate
from applygate.model.results import Request

TARGET = {"apiVersion": "v1", "kind": "Pod", "name": "web"}


def defaults(schema, path, replaced_whole=False):
    """The path of each default, and whether it lies in something that an apply replaces as a whole."""
    if "default" in schema:
        yield path, replaced_whole
    replaced_whole |= schema.get("x-kubernetes-map-type") == "atomic"
    for name, child in schema.get("properties", {}).items():
        yield from defaults(child, f"{path}.{name}", replaced_whole)
    if "items" in schema:
        yield from defaults(schema["items"], f"{path}[]", True)
    if isinstance(schema.get("additionalProperties"), dict):
        yield from defaults(schema["additionalProperties"], f"{path}.*", replaced_whole)


@pytest.mark.parametrize("crd", crds.definitions(), ids=lambda crd: crd["spec"]["names"]["kind"])
def test_no_default_lies_in_a_list_or_an_atomic_map(crd):
    found = dict(defaults(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], ""))
    assert any(path.startswith(".spec.") for path in found)
    assert [path for path, replaced_whole in found.items() if replaced_whole] == []


def request(generation, deleting=False, requested_at=None, **check):
    spec = waitgate.Spec.model_validate({"checks": [{"target": TARGET, **check}]})
    return Request(generation, requested_at, None, deleting, meaning=base.meaning(spec))


WRITTEN_IN = request(4, **{"for": "healthy", "ignoreObservedGeneration": False}).echo({})


@pytest.mark.parametrize(
    ("later", "status", "is_new"),
    [
        pytest.param(request(5), WRITTEN_IN, False, id="defaults dropped"),
        pytest.param(request(5, **{"for": "create"}), WRITTEN_IN, True, id="another check"),
        pytest.param(request(6), WRITTEN_IN, True, id="perhaps changed and changed back"),
        pytest.param(request(5, requested_at="now"), WRITTEN_IN, True, id="asked again"),
        pytest.param(request(5, deleting=True), WRITTEN_IN, True, id="deleted"),
        pytest.param(request(5), {"observedGeneration": 4}, True, id="no hash stored"),
        pytest.param(request(6), WRITTEN_IN | {"observedGeneration": 5}, True, id="an earlier one's hash"),
    ],
)
def test_only_the_next_generation_with_the_same_meaning_is_not_new(later, status, is_new):
    assert later.is_new(status) == is_new
