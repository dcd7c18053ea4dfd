"""Reads `managedFields`: which manager owns which fields of an object, and their values."""

from collections.abc import Iterable
from typing import Any

import orjson

from applygate.model import field_trees, fields, names
from applygate.model.objects import Json, Path

# Orphaning an object leaves an entry of this manager, which keeps our former fields under this key.
RELEASED = "released"
_RESTARTED_AT = "f:kubectl.kubernetes.io/restartedAt"
_SORTED = orjson.OPT_SORT_KEYS


def entries(body: Json) -> list[Json]:
    """Return an object's managedFields."""
    return body["metadata"].get("managedFields") or []


def is_kubectl(manager: str) -> bool:
    """Return whether a field manager belongs to one of kubectl's commands."""
    return manager.startswith("kubectl")


def is_person(entry: Json) -> bool:
    """Return whether kubectl wrote this entry to the object itself, and not to its scale or status."""
    return is_kubectl(entry.get("manager", "")) and not entry.get("subresource")


def fields_of(entry: Json, body: Json) -> Json:
    """Return the tree of an entry's fields, under the names that they have in the stored object."""
    tree: Json = entry.get("fieldsV1") or {}
    if entry.get("manager") == RELEASED:
        tree = tree.get(f"f:{RELEASED}", tree)
    if "f:stringData" in tree and body.get("kind") == "Secret":  # the server moves stringData to data
        return tree | {"f:data": tree.get("f:data", {}) | tree["f:stringData"]}
    return tree


def holders(body: Json, path: Path) -> list[Json]:
    """Return the entries that own a path, something below the path, or an atomic value that contains it."""
    return [entries(body)[number] for number in fields.index(_coverage, body).of(path, exact=False)]


def _coverage(body: Json) -> field_trees.Coverage:
    return field_trees.Coverage(dict(enumerate(fields_of(each, body) for each in entries(body))), body)


def union(trees: Iterable[Json]) -> Json:
    """Merge trees of fields into one tree."""
    children: dict[str, list[Json]] = {}
    for tree in trees:
        for key, child in tree.items():
            children.setdefault(key, []).append(child)
    return {key: union(each) for key, each in children.items()}


def _item_keys(tree: Json) -> field_trees.Items[str]:
    keys: field_trees.Items[str] = field_trees.Items()
    for key in tree:
        keys.add(key, key)
    return keys


def extract(tree: Json, value: Any) -> Any:
    """Return the part of a value that a tree of fields owns: the current values of what its manager wrote."""
    if not tree:
        return value
    if isinstance(value, dict):
        return {key: extract(tree[f"f:{key}"], item) for key, item in value.items() if f"f:{key}" in tree}
    if not isinstance(value, list):
        return value
    keys = _item_keys(tree)
    found = []
    for item in value:
        for identity, named in keys.find(item):
            part = extract(tree[named[-1]], item)
            found.append(part if identity is None else part | identity)
            break
    return found


def values_hash(body: Json, manager: str) -> str:
    """Hash the values of the fields that a manager has applied.

    An edit under the same manager changes the hash.
    """
    entry = fields.applied_entry(body, manager) or {}
    held = extract(entry["fieldsV1"], body) if entry.get("fieldsV1") else None
    return names.short_hash(orjson.dumps([body["metadata"].get("uid"), held], option=_SORTED))


def by_hand_hash(body: Json) -> str:
    """Hash which fields outside metadata are owned by kubectl's managers. Empty if there are none."""
    trees = (each.get("fieldsV1") or {} for each in entries(body) if is_person(each))
    held = _without_restarts({key: child for key, child in union(trees).items() if key != "f:metadata"})
    return names.short_hash(orjson.dumps(held, option=_SORTED)) if held else ""


def _without_restarts(tree: Json) -> Json:
    """Return a tree of fields without the annotation of `rollout restart`, and without maps that hold only
    that.
    """
    kept = {key: _without_restarts(child) for key, child in tree.items() if key not in (".", _RESTARTED_AT)}
    return {key: child for key, child in kept.items() if child or tree[key] in ({}, {".": {}})}
