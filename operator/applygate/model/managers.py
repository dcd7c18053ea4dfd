"""Reading `managedFields`: who holds which fields of an object, and what they hold there."""

import copy
from collections.abc import Iterable
from typing import Any

import orjson

from applygate.model import fields, names, objects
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
    return [each for each in entries(body) if fields.holds(fields_of(each, body), body, path, exact=False)]


def union(trees: Iterable[Json]) -> Json:
    """One tree of all the fields of these."""
    merged: Json = {}
    for tree in trees:
        for key, child in tree.items():
            merged[key] = union([merged.get(key, {}), child])
    return merged


def without(entry: Json, body: Json, paths: Iterable[Path]) -> Json:
    """A copy of an entry that no longer holds these fields of the object."""
    tree = copy.deepcopy(entry.get("fieldsV1") or {})
    for path in paths:
        _remove(tree, body, path)
    return entry | {"fieldsV1": tree}


def _remove(tree: Json, value: Any, path: Path) -> None:
    part, item = path[0], objects.dig(value, path[0])
    keys = [f"f:{part}"] if isinstance(part, str) else [key for key in tree if fields.names_item(key, item)]
    for key in (key for key in keys if key in tree):
        was_leaf = not tree[key]
        if len(path) > 1:
            _remove(tree[key], item, path[1:])
        if len(path) == 1 or not (was_leaf or tree[key]):
            del tree[key]


def extract(tree: Json, value: Any) -> Any:
    """The part of a value that a tree of fields covers: what its manager wrote, as it is now."""
    if not tree:
        return value
    if isinstance(value, dict):
        return {key: extract(tree[f"f:{key}"], item) for key, item in value.items() if f"f:{key}" in tree}
    if not isinstance(value, list):
        return value
    # Items are looked up by their keys, so that a long list takes linear time.
    by_keys: dict[tuple[str, ...] | None, dict[bytes, Json]] = {}
    for name, child in tree.items():
        if name.startswith(("k:", "v:")):
            identity = orjson.loads(name[2:])
            if name[0] == "k":  # a key that was applied as null has its default in the object
                identity = {key: part for key, part in identity.items() if part is not None}
            keys = tuple(sorted(identity)) if name[0] == "k" else None
            by_keys.setdefault(keys, {})[orjson.dumps(identity, option=_SORTED)] = child
    found = []
    for item in value:
        for keys, children in by_keys.items():
            identity = item if keys is None else {key: objects.dig(item, key) for key in keys}
            if (child := children.get(orjson.dumps(identity, option=_SORTED))) is not None:
                found.append(extract(child, item) if keys is None else extract(child, item) | identity)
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
