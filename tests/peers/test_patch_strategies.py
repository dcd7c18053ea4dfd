"""The merge of `apply` without --set treats each field as the server's OpenAPI tells kubectl to."""

import pytest

from applygate.actions.update import client_side
from applygate.model import objects

# kubectl finds no patch strategy in these: one is its own schema, and the server alone writes the others.
SKIPPED_FIELDS = ("openAPIV3Schema", "status", "managedFields")


@pytest.fixture(scope="module")
def built_in_fields(plane):
    """The kind, path and schema of every field of every built-in kind that can be patched."""
    found = []
    for name in plane.api.request("GET", "/openapi/v3")["paths"]:
        parts = name.split("/")
        is_core = parts == ["api", "v1"]
        if is_core or (parts[0] == "apis" and len(parts) == 3 and not objects.is_custom(parts[1])):
            found += fields_in(plane.api.request("GET", f"/openapi/v3/{name}"))
    return found


def fields_in(document):
    schemas = document["components"]["schemas"]
    patches = (path["patch"] for path in document["paths"].values() if "patch" in path)
    patchable = [patch["x-kubernetes-group-version-kind"] for patch in patches]

    def walk(kind, schema, path):
        schema = schema.get("items", schema)
        if reference := schema.get("allOf", [schema])[0].get("$ref"):
            schema = schemas[reference.rpartition("/")[2]]
        for key, field in schema.get("properties", {}).items():
            if key not in SKIPPED_FIELDS:
                yield kind, (*path, key), field
                if field.get("type") != "array" or "merge" in strategies(field):
                    yield from walk(kind, field, (*path, key))

    for schema in schemas.values():
        for name in schema.get("x-kubernetes-group-version-kind", ()):
            if name in patchable:
                yield from walk(name["kind"], schema, ())


def strategies(field):
    return field.get("x-kubernetes-patch-strategy", "").split(",")


def test_lists_are_merged_by_the_servers_keys(built_in_fields):
    lists = [(kind, path, field) for kind, path, field in built_in_fields if field.get("type") == "array"]
    wrong = []
    for kind, path, field in lists:
        key = field.get("x-kubernetes-patch-merge-key", "") if "merge" in strategies(field) else None
        if client_side.MergeRules(kind, is_custom=False).merge_key(path) != key:
            wrong.append((kind, path, key))
    assert len(lists) > 100 and wrong == []


def test_the_same_structures_keep_only_the_manifests_keys(built_in_fields):
    wrong = []
    for kind, path, field in built_in_fields:
        if field.get("type") not in (None, "object") and "merge" not in strategies(field):
            continue
        schema = client_side.MergeRules(kind, is_custom=False)
        ours = {"retainKeys": schema.retains_keys(path), "replace": schema.is_replaced(path)}
        if ours != {name: name in strategies(field) for name in ours}:
            wrong.append((kind, path, strategies(field)))
    assert wrong == []
