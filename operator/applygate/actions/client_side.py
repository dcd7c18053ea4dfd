"""The merge of `apply` without --set, which is that of `kubectl apply`. Pure.

Both tools record the manifest in the annotation `last-applied-configuration`, and remove a field only if
the record has it. So they can take turns, and neither removes what anyone else has set.
"""

import collections
from collections.abc import Sequence
from typing import Any

import orjson

from applygate.model import fields, managers, names, objects
from applygate.model.objects import Json, dig
from applygate.plan import steps

_ANNOTATION_BYTES = 240 << 10  # all the annotations of an object have 256 KiB together

# The lists of built-in kinds that a strategic merge patch merges item by item, with the fields that name an
# item. With no field, the whole value names it. A test holds this table against the server's schemas.
MERGED_LISTS: dict[str, tuple[str, ...]] = {
    "containers": ("name",),
    "initContainers": ("name",),
    "ephemeralContainers": ("name",),
    "env": ("name",),
    "volumes": ("name",),
    "imagePullSecrets": ("name",),
    "resourceClaims": ("name",),
    "schedulingGates": ("name",),
    "secrets": ("name",),
    "webhooks": ("name",),
    "matchConditions": ("name",),
    "variables": ("name",),
    "drivers": ("name",),
    "volumeMounts": ("mountPath",),
    "volumeDevices": ("devicePath",),
    "hostAliases": ("ip",),
    "topologySpreadConstraints": ("topologyKey",),
    "ports": ("containerPort", "port", "protocol"),
    "ownerReferences": ("uid",),
    "finalizers": (),
    "podCIDRs": (),
}
# At these paths, a list of one of those names is replaced whole.
_REPLACED_LISTS = {("imagePullSecrets",), ("ports",), ("spec", "finalizers")}
# Maps in which several writers keep their keys. Dropping such a map from a manifest drops only our keys.
_SHARED_MAPS = ("labels", "annotations", "data", "binaryData")
# Structures that hold one of several alternatives, so that a change leaves only what the manifest has.
_UNIONS = ("strategy", "volumes", "resourceClaims")


def with_record(step: steps.Step) -> Json:
    """The step's object, with the annotation that records it.

    Of a Secret, and of a manifest that is too large, only the keys are recorded: a removal needs no more.
    """
    body, record = step.body, step.body
    record["metadata"]["annotations"] = objects.annotations(record)
    if step.string_keys:  # as they were written, or kubectl would later remove all of `data`
        record["stringData"] = {key: record["data"].pop(key) for key in step.string_keys}
        if not record["data"]:
            del record["data"]
    if not _is_recorded_whole(step):
        is_custom = objects.is_custom(step.id.group)
        record |= {
            key: _keys_of(value, (key,), is_custom)
            for key, value in record.items()
            if key not in ("apiVersion", "kind", "metadata")
        }
    text = orjson.dumps(record, option=orjson.OPT_SORT_KEYS | orjson.OPT_APPEND_NEWLINE).decode()
    fits = len(text.encode()) + len(orjson.dumps(objects.annotations(body))) <= _ANNOTATION_BYTES
    body["metadata"]["annotations"] = objects.annotations(body) | {names.LAST_APPLIED: text if fits else "{}"}
    return body


def _is_recorded_whole(step: steps.Step) -> bool:
    size = len(step.raw) + len(orjson.dumps(objects.annotations(step.body)))
    return step.id.group_kind != objects.SECRET and size < _ANNOTATION_BYTES - 1024


def _keys_of(value: Any, path: tuple[str, ...], is_custom: bool) -> Any:
    """A value with blanks in place of all that the merge does not need in order to remove it."""
    if isinstance(value, dict):
        return {key: _keys_of(item, (*path, key), is_custom) for key, item in value.items()}
    if isinstance(value, list):
        return value if _merge_key(path, is_custom) is not None else []
    return "" if isinstance(value, str) else value


def last_manifest(live: Json) -> Json:
    """What the earlier applies of either tool have set: by the record, or else by server-side apply."""
    record = _record_in(live)
    if isinstance(strings := record.pop("stringData", None), dict):
        record["data"] = (dig(record, "data") or {}) | strings
    # The server keeps the record current for kubectl's server-side apply, but never creates one.
    appliers = [names.OLD_PLAIN_MANAGER, *([] if record else ["kubectl"])]
    entries = filter(None, (fields.applied_entry(live, manager) for manager in appliers))
    tree = managers.union(managers.fields_of(entry, live) for entry in entries)
    applied = managers.extract(tree, fields.authored(live)) if tree else {}
    both: Json = _Merge(is_custom=_is_custom(live)).value(applied, None, record, ())
    return both


def _record_in(body: Json) -> Json:
    try:
        record = orjson.loads(objects.annotations(body).get(names.LAST_APPLIED, "{}"))
    except orjson.JSONDecodeError:
        return {}
    return record if isinstance(record, dict) else {}


def merge(live: Json, old: Json, new: Json) -> Json:
    """The live object with all that the manifest `new` sets, and without what only `old` had."""
    if not _is_custom(live):
        new = {key: value for key, value in new.items() if key != "status"}
    old = {key: value for key, value in old.items() if key != "status" or _is_custom(live)}
    merged: Json = _Merge(_is_custom(live)).value(live, old, new, ())
    merged["metadata"] |= objects.preconditions(live)  # which the record of an export lists too
    if _record_in(merged) == _record_in(live) and names.LAST_APPLIED in objects.annotations(live):
        merged["metadata"]["annotations"][names.LAST_APPLIED] = objects.annotations(live)[names.LAST_APPLIED]
    return merged


def is_unchanged(step: steps.Step, live: Json, merged: Json) -> bool:
    """Whether patching the live object to `merged` would change nothing."""
    if live == merged:
        return True

    def is_ours(path: objects.Path) -> bool:
        return fields.owners(live, path) == [names.CLIENT_SIDE_MANAGER]

    # If this very manifest wrote a field and nobody has since, the difference is the server's own spelling.
    record = ("metadata", "annotations", names.LAST_APPLIED)
    if not (_is_recorded_whole(step) and dig(live, *record) == dig(merged, *record) and is_ours(record)):
        return False
    return all(is_ours(change.old_path) for change in fields.changes(live, merged))


def _is_custom(body: Json) -> bool:
    return objects.is_custom(objects.identify(body).group)


def _merge_key(path: tuple[str, ...], is_custom: bool) -> tuple[str, ...] | None:
    """The fields that name an item of the list at this path, or None if the list is replaced whole."""
    if path in _REPLACED_LISTS or (is_custom and path[0] != "metadata"):
        return None
    return MERGED_LISTS.get(path[-1])


class _Merge:
    """A three-way merge. A path here has only the keys of maps, and no list indexes."""

    def __init__(self, is_custom: bool) -> None:
        self._is_custom = is_custom

    def value(self, live: Any, old: Any, new: Any, path: tuple[str, ...]) -> Any:
        if isinstance(new, dict):
            return self._map(_as(dict, live), _as(dict, old), new, path)
        if isinstance(new, list) and (key := _merge_key(path, self._is_custom)) is not None:
            return self._list(_as(list, live), _as(list, old), new, path, key)
        return new

    def _map(self, live: Json, old: Json, new: Json, path: tuple[str, ...]) -> Json:
        merged = dict(live)
        for key in (*new, *(old.keys() - new.keys())):
            before, wanted, inner = live.get(key), new.get(key), (*path, key)
            if self._is_shared(before if wanted is None else wanted, inner):
                nothing = type(before)() if wanted is None else wanted
                after = self.value(before, old.get(key), nothing, inner)
                after = after if after or after == before else None
            elif wanted == [] and before is None and not self._is_custom:
                after = None  # the server stores no empty list of a built-in kind
            else:
                after = self.value(before, old.get(key), wanted, inner)
            if after is not None:
                merged[key] = after
            elif before is not None:
                del merged[key]
        if path and path[-1] in _UNIONS and not self._is_custom and merged != live:
            return {key: value for key, value in merged.items() if key in new}
        return merged

    def _is_shared(self, value: Any, path: tuple[str, ...]) -> bool:
        """Whether a value is a map or a list in which others' entries stay when the manifest drops it."""
        if isinstance(value, dict):
            return path[-1] in _SHARED_MAPS and (not self._is_custom or path[0] == "metadata")
        return isinstance(value, list) and _merge_key(path, self._is_custom) is not None

    def _list(
        self, live: list[Any], old: list[Any], new: list[Any], path: tuple[str, ...], key: tuple[str, ...]
    ) -> list[Any]:
        before, dropped, wanted = _by_name(live, key), _by_name(old, key), _by_name(new, key)
        position = {name: index for index, name in enumerate(before)}
        others = collections.deque(name for name in before if name not in wanted and name not in dropped)
        merged = []
        for name, item in wanted.items():
            # Another writer's item stays in front of the items that it was in front of.
            while others and position[others[0]] < position.get(name, 0):
                merged.append(before[others.popleft()])
            is_map = isinstance(item, dict)
            merged.append(self.value(before.get(name), dropped.get(name), item, path) if is_map else item)
        return merged + [before[name] for name in others]


def _by_name(items: Sequence[Any], key: tuple[str, ...]) -> dict[tuple[bytes, int], Any]:
    """Index a list's items by their names. Items that repeat a name are told apart by their order."""
    seen: collections.Counter[bytes] = collections.Counter()
    indexed = {}
    for item in items:
        parts = [dig(item, field) or ("TCP" if field == "protocol" else None) for field in key]
        name = orjson.dumps(parts or item)
        indexed[name, seen[name]] = item
        seen[name] += 1
    return indexed


def _as(type_: type, value: Any) -> Any:
    return value if isinstance(value, type_) else type_()
