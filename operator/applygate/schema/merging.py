"""Find in a schema which lists a patch merges into, and by which keys."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from applygate.model import objects
from applygate.model.objects import Json, dig
from applygate.schema import document
from applygate.schema.document import Schema


@dataclass(frozen=True)
class ListMerge:
    """How a patch merges into a list: the keys that identify an item."""

    keys: tuple[str, ...]  # empty for a list of scalars; every item must have the first
    defaults: Mapping[str, Any]  # the value of a key that an item omits


def find(api_version: str, kind: str, documents: Mapping[str, Json], crds: Iterable[Json]) -> Schema | None:
    """Return a kind's schema from the given CRDs, or else from the cluster's documents, or None.

    A CRD that is about to be applied is newer than what the cluster serves, so it comes first.
    """
    group, version = objects.split_api_version(api_version)
    for crd in crds:
        versions = dig(crd, "spec", "versions")
        if (dig(crd, "spec", "group"), dig(crd, "spec", "names", "kind")) != (group, kind):
            continue
        if isinstance(versions, list):
            for entry in versions:
                node = dig(entry, "schema", "openAPIV3Schema")
                if dig(entry, "name") == version and isinstance(node, dict):
                    return Schema(_with_metadata(node), {})
    return document.find(documents.get(api_version) or {}, api_version, kind)


def field(schema: Schema | None, name: str) -> Schema | None:
    """Return the schema of a map's field, or None if it is not known."""
    if schema is None:
        return None
    return _child(schema, dig(schema.node, "properties", name) or schema.node.get("additionalProperties"))


def item(schema: Schema | None) -> Schema | None:
    """Return the schema of a list's items, or None if it is not known."""
    return None if schema is None else _child(schema, schema.node.get("items"))


def list_merge(schema: Schema | None) -> ListMerge | None:
    """Return how a list is merged, or None if a patch replaces it whole."""
    if schema is None:
        return None
    merges = "merge" in str(schema.node.get("x-kubernetes-patch-strategy")).split(",")
    if not merges and schema.node.get("x-kubernetes-list-type") != "map":
        return None
    listed = schema.node.get("x-kubernetes-list-map-keys")
    named = [schema.node.get("x-kubernetes-patch-merge-key"), *(listed if isinstance(listed, list) else ())]
    keys = tuple(dict.fromkeys(key for key in named if isinstance(key, str)))
    # Built-in kinds publish Go's zero value as the default of a required field.
    nodes = {key: child.node for key in keys if (child := field(item(schema), key))}
    return ListMerge(keys, {key: node["default"] for key, node in nodes.items() if node.get("default")})


def _child(schema: Schema, node: Any) -> Schema | None:
    if not isinstance(node, dict):
        return None
    # A CRD from the manifests has no components, and no server has validated its references yet.
    return schema.at(node) if schema.components else Schema(node, {})


def _with_metadata(node: Json) -> Json:
    """Add the merged lists of ObjectMeta to a CRD's schema.

    The server adds ObjectMeta when it publishes a CRD. A patch must mean the same before and after.
    """
    merged = {"x-kubernetes-patch-strategy": "merge"}
    lists = {"finalizers": merged, "ownerReferences": merged | {"x-kubernetes-patch-merge-key": "uid"}}
    properties = node["properties"] if isinstance(node.get("properties"), dict) else {}
    return node | {"properties": properties | {"metadata": {"properties": lists}}}
