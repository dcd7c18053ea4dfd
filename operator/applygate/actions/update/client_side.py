"""The three-way merge of `kubectl apply`, which `applygate apply` uses without --set.

Both tools record the manifest in the annotation `last-applied-configuration` (the "record"), and remove a
field only if the record has it. So they can be used in turn, and neither removes what anyone else has set.
"""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import orjson

from applygate.actions.update import undo_changes
from applygate.model import fields, managers, names, objects
from applygate.model.objects import Json, Path, dig
from applygate.plan import exports, steps

# The annotation as a field in managedFields.
RECORD_FIELD: Json = {"f:metadata": {"f:annotations": {f"f:{names.LAST_APPLIED}": {}}}}
_ANNOTATION_BYTES = 240 << 10  # all the annotations of an object have 256 KiB together

# The lists of built-in kinds that a strategic merge patch merges item by item, each with its merge key. An
# empty key means that the items are plain values. A test compares these tables with the server's schemas.
MERGED_LISTS = {
    "containers": "name",
    "initContainers": "name",
    "ephemeralContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "resourceClaims": "name",
    "schedulingGates": "name",
    "secrets": "name",
    "webhooks": "name",
    "matchConditions": "name",
    "variables": "name",
    "drivers": "name",
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
    "ports": "containerPort",
    "ownerReferences": "uid",
    "finalizers": "",
    "podCIDRs": "",
}
# At these paths, a list of one of those names is replaced whole.
_REPLACED_LISTS = {("imagePullSecrets",), ("ports",), ("spec", "finalizers")}
# Unions, which hold one of several alternatives (`retainKeys`): an apply leaves only the manifest's keys.
_UNIONS = ("strategy", "volumes", "resourceClaims")
# Maps in which several writers keep their keys. Dropping such a map from a manifest drops only our keys.
_SHARED_MAPS = ("labels", "annotations", "data", "binaryData")
# The name suffixes of selectors and references, which server-side apply treats as atomic values.
_ATOMIC_MAPS = ("selector", "Selector", "Ref")

_Keys = tuple[str, ...]  # a path that has only the keys of maps, and no list indexes


class MergeRules(NamedTuple):
    """How kubectl merges the fields of one kind."""

    kind: str
    is_custom: bool

    @classmethod
    def of(cls, body: Json) -> Self:
        id_ = objects.identify(body)
        return cls(id_.kind, objects.is_custom(id_.group))

    def merge_key(self, path: _Keys) -> str | None:
        """Return the merge key of the list at this path, or None if the list is replaced whole."""
        if path in _REPLACED_LISTS or not self._is_built_in(path):
            return None
        return "port" if path == ("spec", "ports") else MERGED_LISTS.get(path[-1])

    def retains_keys(self, path: _Keys) -> bool:
        """Return whether a map, or each item of a list, loses the keys that the manifest does not have."""
        return self._is_built_in(path) and path[-1] in _UNIONS

    def is_replaced(self, path: _Keys) -> bool:
        """Return whether a map is replaced whole."""
        return self._is_built_in(path) and (self.kind, *path) == ("PodDisruptionBudget", "spec", "selector")

    def is_shared(self, value: Any, path: _Keys) -> bool:
        """Return whether other writers' entries in this map or list stay when the manifest drops it."""
        if isinstance(value, dict):
            return self._is_built_in(path) and path[-1] in _SHARED_MAPS
        return isinstance(value, list) and self.merge_key(path) is not None

    def _is_built_in(self, path: _Keys) -> bool:
        return bool(path) and (not self.is_custom or path[0] == "metadata")


def with_record(step: steps.Step) -> Json:
    """Return the step's object with the annotation last-applied-configuration added.

    For a Secret or a very large manifest, only the keys are recorded, which is enough to remove fields later.
    """
    body = step.body
    record = step.body
    record["metadata"]["annotations"] = objects.annotations(record)
    if step.string_keys:  # record them as stringData, or kubectl would later remove all of `data`
        record["stringData"] = {key: record["data"].pop(key) for key in step.string_keys}
        if not record["data"]:
            del record["data"]
    if not _is_recorded_whole(step):
        record |= {
            key: _keys_of(value, (key,), MergeRules.of(body))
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


def _keys_of(value: Any, path: _Keys, rules: MergeRules) -> Any:
    """Blank out a value, keeping only the keys that a later merge needs in order to remove it."""
    if isinstance(value, dict):
        return {key: _keys_of(item, (*path, key), rules) for key, item in value.items()}
    if isinstance(value, list):
        return value if rules.merge_key(path) is not None else []
    return "" if isinstance(value, str) else value


@fields.indexing()
def last_manifest(live: Json) -> Json:
    """Return what earlier applies of kubectl or applygate have set, from the record and managedFields."""
    record = _record_in(live)
    if isinstance(strings := record.pop("stringData", None), dict):
        record["data"] = (dig(record, "data") or {}) | strings
    # The server keeps the record current for kubectl's server-side apply, but never creates one.
    appliers = [names.OLD_PLAIN_MANAGER, *([] if record else ["kubectl"])]
    entries = filter(None, (fields.applied_entry(live, manager) for manager in appliers))
    if tree := managers.union(managers.fields_of(entry, live) for entry in entries):
        record = _Merge(MergeRules.of(live)).map(
            _applied_part(tree, fields.authored(live), ()), {}, record, ()
        )
    return _without_controllers_fields(record, live) if record else {}


def _applied_part(tree: Json, live: Json, path: Path) -> Any:
    """Return the part of the live value at `path` that the managedFields tree `tree` owns.

    An apply of `data: {}` owns that map, but none of the keys that others have added to it since.
    """
    value = dig(live, *path)
    keys = tuple(part for part in path if isinstance(part, str))
    rules = MergeRules.of(live)

    def is_held(part: str | int) -> bool:
        return fields.holds(tree, live, (*path, part), exact=True)

    if isinstance(value, dict):
        held = {key: _applied_part(tree, live, (*path, key)) for key in value if is_held(key)}
        is_atomic = not held and not rules.is_custom and bool(keys) and keys[-1].endswith(_ATOMIC_MAPS)
        return value if is_atomic else held
    if isinstance(value, list) and rules.merge_key(keys) is not None:
        return [_applied_part(tree, live, (*path, index)) for index in range(len(value)) if is_held(index)]
    return value


def _without_controllers_fields(old: Json, live: Json) -> Json:
    """Strip an old manifest of the fields that planning strips from a new one, or they would be removed."""
    metadata = _as(dict, old.get("metadata")) | {"name": live["metadata"]["name"]}
    old = old | {"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata}
    if live["kind"] == "ClusterRole" and old.get("aggregationRule"):
        old.pop("rules", None)
    return exports.cleaned(old, exported="uid" in metadata)


def _record_in(body: Json) -> Json:
    try:
        record = orjson.loads(objects.annotations(body).get(names.LAST_APPLIED, "{}"))
    except orjson.JSONDecodeError:
        return {}
    return record if isinstance(record, dict) else {}


def merge(live: Json, old: Json, new: Json) -> Json:
    """Return the live object with the fields of the manifest `new` set, and those of only `old` removed."""
    rules = MergeRules.of(live)
    if not rules.is_custom:
        old = {key: value for key, value in old.items() if key != "status"}
        new = {key: value for key, value in new.items() if key != "status"}
    merged = _Merge(rules).map(live, old, new, ())
    merged["metadata"] |= objects.preconditions(live)  # an exported manifest's record lists these too
    if _record_in(merged) == _record_in(live) and names.LAST_APPLIED in objects.annotations(live):
        merged["metadata"]["annotations"][names.LAST_APPLIED] = objects.annotations(live)[names.LAST_APPLIED]
    return merged


@fields.indexing()
def is_unchanged(step: steps.Step, live: Json, merged: Json) -> bool:
    """Return whether patching the live object to `merged` would change nothing."""
    if live == merged:
        return True

    def is_ours(path: Path) -> bool:
        return fields.owners(live, path) == [names.CLIENT_SIDE_MANAGER]

    # If this same manifest wrote a field and nobody has since, the server has merely normalised the value.
    record = ("metadata", "annotations", names.LAST_APPLIED)
    if not (_is_recorded_whole(step) and dig(live, *record) == dig(merged, *record) and is_ours(record)):
        return False
    for change in undo_changes.all_changes(live, merged):
        # Removing or moving a list item leaves no trace in managedFields.
        is_missing_item = change.old is fields.ABSENT and isinstance(change.old_path[-1], int)
        if is_missing_item or isinstance(change, undo_changes.Reorder) or not is_ours(change.old_path):
            return False
    return True


class _Merge:
    """A three-way merge of a live value, the old manifest's and the new manifest's."""

    def __init__(self, rules: MergeRules) -> None:
        self._rules = rules

    def value(self, live: Any, old: Any, new: Any, path: _Keys) -> Any:
        if isinstance(new, dict) and not self._rules.is_replaced(path):
            return self.map(_as(dict, live), _as(dict, old), new, path)
        if isinstance(new, list) and (key := self._rules.merge_key(path)) is not None:
            return self._list(_as(list, live), _as(list, old), new, path, key)
        return new

    def map(self, live: Json, old: Json, new: Json, path: _Keys) -> Json:
        merged = dict(live)
        for key in (*new, *(old.keys() - new.keys())):
            before = live.get(key)
            wanted = new.get(key)
            inner = (*path, key)
            if self._rules.is_shared(before if wanted is None else wanted, inner):
                nothing = type(before)() if wanted is None else wanted
                after = self.value(before, old.get(key), nothing, inner)
                after = after if after or after == before else None
            elif wanted == [] and before is None and not self._rules.is_custom:
                after = None  # the server stores no empty list of a built-in kind
            else:
                after = self.value(before, old.get(key), wanted, inner)
            if after is not None:
                merged[key] = after
            elif before is not None or key not in new:
                merged.pop(key, None)
        if self._rules.retains_keys(path) and any(value is not None for value in new.values()):
            return {key: value for key, value in merged.items() if key in new}
        return merged

    def _list(self, live: list[Any], old: list[Any], new: list[Any], path: _Keys, key: str) -> list[Any]:
        # kubectl confuses two ports of one number. Their protocols tell them apart.
        by_protocol = path[-1] == "ports" and any(_repeats(items, key) for items in (live, old, new))
        before, dropped, wanted = (_by_name(items, key, by_protocol) for items in (live, old, new))
        position = {name: index for index, name in enumerate(before)}
        # As in kubectl, a new item goes in front of other writers' items, unless it replaces a removed one.
        added = (name for name in wanted if name not in before)
        removed = (name for name in before if name in dropped and name not in wanted)
        position |= {name: len(before) for name, _ in zip(added, removed, strict=False)}
        others = collections.deque(name for name in before if name not in wanted and name not in dropped)
        merged = []
        for name, item in wanted.items():
            # Another writer's item stays in front of the items that it was in front of.
            while others and position[others[0]] < position.get(name, 0):
                merged.append(before[others.popleft()])
            is_map = isinstance(item, dict)
            merged.append(self.value(before.get(name), dropped.get(name), item, path) if is_map else item)
        return merged + [before[name] for name in others]


def _repeats(items: Sequence[Any], key: str) -> bool:
    return len({orjson.dumps(dig(item, key)) for item in items}) < len(items)


def _by_name(items: Sequence[Any], key: str, by_protocol: bool) -> dict[tuple[bytes, int], Any]:
    """Index a list's items by merge key. Items that repeat a key are told apart by their order."""
    seen: collections.Counter[bytes] = collections.Counter()
    indexed = {}
    for item in items:
        protocol = (dig(item, "protocol") or "TCP") if by_protocol else None
        name = orjson.dumps([dig(item, key) if key else item, protocol])
        indexed[name, seen[name]] = item
        seen[name] += 1
    return indexed


def _as(type_: type, value: Any) -> Any:
    return value if isinstance(value, type_) else type_()
