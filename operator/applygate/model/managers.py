"""Reading `managedFields`: who holds which fields of an object, and what they hold there."""

from collections.abc import Iterable
from typing import Any

import orjson

from applygate.model import field_trees, fields, names, objects
from applygate.model.objects import Json, Path

# The manager of an orphaned object's last entry, and the field under which that keeps what we held.
RELEASED = "released"
_RESTARTED_AT = "f:kubectl.kubernetes.io/restartedAt"
_SORTED = orjson.OPT_SORT_KEYS


def entries(body: Json) -> list[Json]:
    """An object's managedFields."""
    return body["metadata"].get("managedFields") or []


def is_kubectl(manager: str) -> bool:
    """Whether a field manager is one of those that kubectl's commands write as."""
    return manager.startswith("kubectl")


def is_person(entry: Json) -> bool:
    """Whether kubectl wrote this entry, to the object itself rather than to its scale or status."""
    return is_kubectl(entry.get("manager", "")) and not entry.get("subresource")


def fields_of(entry: Json, body: Json) -> Json:
    """The tree of an entry's fields, under the names that the stored object has for them."""
    tree: Json = entry.get("fieldsV1") or {}
    if entry.get("manager") == RELEASED:
        tree = tree.get(f"f:{RELEASED}", tree)
    if "f:stringData" in tree and body.get("kind") == objects.SECRET[1]:  # the server moves those to `data`
        return tree | {"f:data": tree.get("f:data", {}) | tree["f:stringData"]}
    return tree


def holders(body: Json, path: Path) -> list[Json]:
    """The entries that hold a path, something below it, or an atomic value that contains it."""
    return [entries(body)[number] for number in fields.index(_coverage, body).of(path, exact=False)]


def _coverage(body: Json) -> field_trees.Coverage:
    return field_trees.Coverage(dict(enumerate(fields_of(each, body) for each in entries(body))), body)


def union(trees: Iterable[Json]) -> Json:
    """One tree of all the fields of these."""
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
    """The part of a value that a tree of fields covers: what its manager wrote, as it is now."""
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
    """A hash of the values that a manager has applied. It changes even if the edit was made in its name."""
    entry = fields.applied_entry(body, manager) or {}
    held = extract(entry["fieldsV1"], body) if entry.get("fieldsV1") else None
    return names.short_hash(orjson.dumps([body["metadata"].get("uid"), held], option=_SORTED))


def by_hand_hash(body: Json) -> str:
    """A hash of the fields beyond metadata that people hold through kubectl. Empty if they hold none."""
    trees = (each.get("fieldsV1") or {} for each in entries(body) if is_person(each))
    held = _without_restarts({key: child for key, child in union(trees).items() if key != "f:metadata"})
    return names.short_hash(orjson.dumps(held, option=_SORTED)) if held else ""


def _without_restarts(tree: Json) -> Json:
    """A tree of fields without the mark of `rollout restart`, or the maps that hold nothing else."""
    kept = {key: _without_restarts(child) for key, child in tree.items() if key not in (".", _RESTARTED_AT)}
    return {key: child for key, child in kept.items() if child or tree[key] in ({}, {".": {}})}
