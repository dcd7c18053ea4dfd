"""Build objects that each hold a given secret value in a different place, for the tests of masking."""

import base64
import json

from tests.support import manifests as m


def _secret(value):
    return m.secret("held", {"word": value})


def _inner(**spec):
    return m.obj(m.API, "ManifestSet", "holder", spec={"suspend": True} | spec)


def _patch(patch, **target):
    return _inner(patches=[{"patch": patch} | ({"target": target} if target else {})])


def _operation(value):
    return {"op": "add", "path": "/stringData/word", "value": value}


HOLDERS = {
    "stringData": _secret,
    "data": lambda value: m.obj(
        "v1", "Secret", "held", data={"w": base64.b64encode(value.encode()).decode()}
    ),
    "data not encoded": lambda value: m.obj("v1", "Secret", "held", data={"word": value}),
    "list for a value": lambda value: _secret([value]),
    "space forgotten": lambda value: m.secret("held", {f"word:{value}": None}),
    "last applied": lambda value: m.secret(
        "held", {}, notes={"kubectl.kubernetes.io/last-applied-configuration": json.dumps(_secret(value))}
    ),
    "inner": lambda value: _inner(manifests=[_secret(value)]),
    "inner, twice": lambda value: _inner(manifests=[_inner(manifests=[_secret(value)])]),
    "inner, no dash": lambda value: _inner(manifests=_secret(value)),
    "inner, no kind": lambda value: _inner(manifests=[{"stringData": {"word": value}}]),
    "inner, text for a list": lambda value: _inner(manifests=m.text(_secret(value))),
    "inner text": lambda value: _inner(manifestsYaml=m.text(_secret(value))),
    "inner JSON": lambda value: _inner(manifestsYaml=json.dumps(_secret(value))),
    "inner text, broken": lambda value: _inner(manifestsYaml=m.text(_secret(value)) + "]: ["),
    "inner text, no bar": lambda value: _inner(manifestsYaml=_secret(value)),
    "patch": lambda value: _patch(m.text(_secret(value))),
    "patch with a target": lambda value: _patch(m.text({"stringData": {"word": value}}), name="held"),
    "JSON patch": lambda value: _patch(json.dumps([_operation(value)]), kind="Sec.*"),
    "patch, no bar": lambda value: _patch([_operation(value)], kind="Secret"),
    "patch, no dash": lambda value: _inner(patches={"patch": m.text([_operation(value)])}),
}
