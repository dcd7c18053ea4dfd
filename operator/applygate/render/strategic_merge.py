"""Apply a strategic merge patch, with the same results as kustomize.

Only what the patch mentions is visited, and neither argument is changed. Errors are ValueErrors that name a
path of the patch, never a value.
"""

from collections import defaultdict
from typing import Any

from applygate.model.objects import Json
from applygate.render import values
from applygate.schema import merging
from applygate.schema.document import Schema

_DELETED: Any = object()
_UNSUPPORTED = ("$setElementOrder/", "$deleteFromPrimitiveList/", "$retainKeys")


def merge(body: Json, patch: Json, schema: Schema | None) -> Json | None:
    """Return the body with the patch merged into it, or None if the patch deletes the object."""
    merged = _merge(body, patch, schema, "")
    return None if merged is _DELETED else dict(merged)


def replaces_items(body: Any, patch: Any) -> bool:
    """Return whether, without a schema, the patch would replace a list of maps with no `$patch` to say so."""
    if isinstance(body, dict) and isinstance(patch, dict):
        return "$patch" not in patch and any(replaces_items(body.get(key), patch[key]) for key in patch)
    if not (isinstance(body, list) and isinstance(patch, list) and body and patch):
        return False
    return isinstance(body[0], dict) and not any(map(_is_list_directive, patch))


def _merge(old: Any, patch: Any, schema: Schema | None, path: str) -> Any:
    if patch is None:
        return _DELETED
    if isinstance(patch, dict) and (directive := _directive(patch, path)) != "merge":
        return _DELETED if directive == "delete" else _merge_maps({}, patch, schema, path)
    if old is not None and any(isinstance(old, shape) != isinstance(patch, shape) for shape in (dict, list)):
        raise ValueError(f"{path} is {values.describe(old)}, and the patch has {values.describe(patch)}")
    if isinstance(patch, dict):
        return _merge_maps(old or {}, patch, schema, path)
    if isinstance(patch, list):
        return _merge_lists(old or [], patch, schema, path)
    return patch


def _merge_maps(old: Json, patch: Json, schema: Schema | None, path: str) -> Json:
    merged = dict(old)
    for key, change in patch.items():
        if key == "$patch":
            continue
        if key.startswith(_UNSUPPORTED):
            raise ValueError(f"{path}.{key} is not supported, nor by kustomize; use $patch or a JSON patch")
        merged[key] = _merge(old.get(key), change, merging.field(schema, key), f"{path}.{key}")
        if merged[key] is _DELETED:
            del merged[key]
    return merged


def _merge_lists(old: list[Any], patch: list[Any], schema: Schema | None, path: str) -> Any:
    directives = {_directive(entry, path) for entry in patch if _is_list_directive(entry)}
    entries = [entry for entry in patch if not _is_list_directive(entry)]
    if "delete" in directives:
        return _DELETED
    rule = merging.list_merge(schema)
    if rule is None or "replace" in directives:
        if _holds_directive(entries):
            raise ValueError(f"{path} is replaced whole, so $patch means nothing inside its items")
        return entries
    if rule.keys:
        return _merge_by_keys(old, entries, rule, merging.item(schema), path)
    named = {repr(entry): entry for entry in entries if entry is not None}
    return [*named.values(), *(entry for entry in old if repr(entry) not in named)]


def _merge_by_keys(
    old: list[Any], patch: list[Any], rule: merging.ListMerge, schema: Schema | None, path: str
) -> list[Any]:
    """Merge each item of the patch into the items with the same keys, or add it if there is none."""

    def key(entry: Any, name: str) -> Any:
        value = entry.get(name) if isinstance(entry, dict) else None
        return rule.defaults.get(name) if value is None else value

    first, *others = rule.keys
    items = list(old)
    by_first_key = defaultdict(list)
    for index, entry in enumerate(items):
        by_first_key[repr(key(entry, first))].append(index)
    named: list[int] = []
    for number, change in enumerate(patch):
        if key(change, first) is None:
            raise ValueError(f"{path}[{number}] has no {first!r}, by which this list is merged")
        candidates = by_first_key[repr(key(change, first))]
        matches = [
            index
            for index in candidates
            if items[index] is not _DELETED
            and all(key(change, name) in (None, key(items[index], name)) for name in others)
        ]
        if not matches:
            matches = [len(items)]
            candidates.append(len(items))
            items.append(None)
        for index in matches:
            items[index] = _merge(items[index], change, schema, f"{path}[{number}]")
        named += matches
    # kustomize moves the patched items to the front or, if the list has several merge keys, only the new
    # items.
    front = [index for index in named if not others or index >= len(old)]
    order = dict.fromkeys([*front, *range(len(old))])
    return [items[index] for index in order if items[index] is not _DELETED]


def _directive(patch: Json, path: str) -> str:
    """Return the `$patch` of a map, which is `merge` by default."""
    directive = patch.get("$patch", "merge")
    if directive not in ("merge", "replace", "delete"):
        raise ValueError(f"{path}.$patch must be merge, replace or delete")
    return str(directive)


def _is_list_directive(entry: Any) -> bool:
    return isinstance(entry, dict) and entry.keys() == {"$patch"}


def _holds_directive(value: Any) -> bool:
    if isinstance(value, dict):
        return "$patch" in value or any(map(_holds_directive, value.values()))
    return isinstance(value, list) and any(map(_holds_directive, value))
