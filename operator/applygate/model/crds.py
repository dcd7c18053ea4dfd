"""Generates the CRDs from the models. `make crds` writes the files."""

import ast
import inspect
import itertools
from typing import Any, NamedTuple

import yaml
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from applygate.model import base, manifestset, names, waitgate
from applygate.model.objects import Json


class _Column(NamedTuple):
    """A column of `kubectl get`."""

    name: str
    type: str
    path: str
    wide: bool = False  # shown only with `-o wide`


_READY = '.status.conditions[?(@.type=="Ready")]'
_COLUMNS = {
    names.SET_KIND: [
        _Column("Ready", "string", f"{_READY}.status"),
        _Column("Reason", "string", f"{_READY}.reason"),
        _Column("Total", "integer", ".status.summary.total"),
        _Column("Applied", "integer", ".status.summary.applied"),
        _Column("Failed", "integer", ".status.summary.failed"),
        _Column("Healthy", "integer", ".status.summary.healthy"),
        _Column("Stalled", "string", '.status.conditions[?(@.type=="Stalled")].status'),
    ],
    names.GATE_KIND: [
        _Column("Ready", "string", f"{_READY}.status"),
        _Column("Phase", "string", ".status.phase"),
        _Column("Reason", "string", f"{_READY}.reason"),
    ],
}
_LAST_COLUMNS = [
    _Column("Revision", "string", ".status.revision", wide=True),
    _Column("Age", "date", ".metadata.creationTimestamp"),
    _Column("Message", "string", f"{_READY}.message"),
]


def definitions() -> list[Json]:
    """Build the CRDs of ManifestSet and WaitGate."""
    applies = "Applies manifests, and keeps each failure in its status until an apply fixes it."
    waits = "Stays Pending until what it watches is there and meets its checks."
    return [
        _definition(names.SET_KIND, "mset", applies, manifestset.Spec, manifestset.Status),
        _definition(names.GATE_KIND, "gate", waits, waitgate.Spec, waitgate.Status),
    ]


def files() -> dict[str, str]:
    """Return the YAML of each CRD by its file name in deploy/crds."""
    header = "# Generated from operator/applygate/model by `make crds`.\n"
    return {
        f"{crd['spec']['names']['plural']}.yaml": header + yaml.safe_dump(crd, sort_keys=False, width=110)
        for crd in definitions()
    }


def _definition(kind: str, short: str, about: str, spec: type[BaseModel], status: type[BaseModel]) -> Json:
    plural = names.PLURALS[kind]
    properties = {
        "spec": _schema(spec) | {"description": "What is wanted."},
        # Without this default, kstatus would call a resource Current before the operator has seen it.
        "status": _schema(status) | {"description": "What was found.", "default": {"observedGeneration": -1}},
    }
    # The status has one writer, and tracking its fields one by one makes each write slower for the server.
    properties["status"]["x-kubernetes-map-type"] = "atomic"
    schema = {"type": "object", "description": about, "required": ["spec"], "properties": properties}
    columns = [
        {"name": each.name, "type": each.type, "jsonPath": each.path} | ({"priority": 1} if each.wide else {})
        for each in _COLUMNS[kind] + _LAST_COLUMNS
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{names.GROUP}"},
        "spec": {
            "group": names.GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind,
                "plural": plural,
                "singular": kind.lower(),
                "shortNames": [short],
                "categories": ["applygate"],
            },
            "versions": [
                {
                    "name": names.VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def _schema(model: type[BaseModel]) -> Json:
    schema = model.model_json_schema(schema_generator=_WithDocstrings)
    return _structural(schema, schema.pop("$defs", {}))


class _WithDocstrings(GenerateJsonSchema):
    """Describes each field by the docstring below the field."""

    def model_schema(self, schema: core_schema.ModelSchema) -> Json:
        generated = super().model_schema(schema)
        for model in reversed(schema["cls"].__mro__):
            if not issubclass(model, base.Model):
                continue
            definition = ast.parse(inspect.getsource(model)).body[0]
            assert isinstance(definition, ast.ClassDef)
            for statement, following in itertools.pairwise(definition.body):
                match statement, following:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(docstring))):
                        generated["properties"][model.model_fields[name].alias]["description"] = docstring
        return generated


def _structural(node: Json, definitions: Json, in_list: bool = False) -> Json:
    """Convert JSON Schema to a CRD's structural schema, which has no references, nulls or titles.

    Defaults inside a list are left to the models. An apply replaces a whole list, so Argo CD would take a
    default that the server added for a difference, and the resource would be OutOfSync for ever.
    """
    node = dict(node)
    if "anyOf" in node:
        node = node.pop("anyOf")[0] | node
    if "$ref" in node:
        node = definitions[node.pop("$ref").rpartition("/")[2]] | node
    node.pop("title", None)
    if in_list or not isinstance(node.get("default"), str | bool):
        node.pop("default", None)
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    if node.get("additionalProperties") is True:
        # `x-kubernetes-embedded-resource` would drop nulls and bump the generation.
        del node["additionalProperties"]
        node["x-kubernetes-preserve-unknown-fields"] = True
    children: dict[str, Any] = {
        key: _structural(node[key], definitions, in_list or key == "items")
        for key in ("items", "additionalProperties")
        if key in node
    }
    if "properties" in node:
        children["properties"] = {
            name: _structural(child, definitions, in_list) for name, child in node["properties"].items()
        }
    return node | children
