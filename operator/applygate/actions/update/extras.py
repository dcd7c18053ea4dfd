"""Finds and removes extras: the fields that an object has and its manifest does not set."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from applygate.actions.update import ignored_fields
from applygate.model import fields, managers, objects
from applygate.model.fields import ABSENT
from applygate.model.objects import Json, Path, dig
from applygate.plan import steps

_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


class Extra(NamedTuple):
    """A value or a whole list item that the manifest leaves out or leaves blank."""

    path: Path
    value: Any
    depth: int  # `path[:depth]` is the outermost field that the manifest lacks
    holders: Sequence[Json] = ()  # the managedFields entries that own it, apart from our apply's


def find(obj: Json, body: Json, manager: str) -> list[Extra]:
    """Return an object's extras, leaving out its status and the metadata that the server writes."""
    found = []
    for change in fields.changes(fields.authored(obj), fields.authored(body)):
        if change.old is ABSENT or not is_unset(change.new):
            continue
        path = change.old_path
        depth = len(change.old_path)
        while depth > 1 and isinstance(path[-1], str) and dig(body, *change.new_path[: depth - 1]) is None:
            depth -= 1
        holders = [each for each in managers.holders(obj, path) if not fields.is_our_apply(each, manager)]
        found.append(Extra(path, change.old, depth, holders))
    return found


def is_unset(value: Any) -> bool:
    """Return whether a manifest leaves a field to the server, as with `clusterIP: ""`."""
    return value is ABSENT or value is None or value == ""


def changeable(step: steps.Step, obj: Json, extras: Iterable[Extra]) -> list[Extra]:
    """Return the extras that we may change: all but those in `drift.ignore` or allocated by the server."""
    ignored = ignored_fields.places(step, obj)
    around = {path[:end] for path in ignored for end in range(1, len(path))}
    return [
        extra
        for extra in extras
        if extra.path not in around
        and not any(extra.path[:end] in ignored for end in range(1, len(extra.path) + 1))
        and not is_allocated(step.id.group_kind, extra.path, extra.value)
    ]


def is_allocated(group_kind: tuple[str, str], path: Path, value: Any) -> bool:
    """Return whether a value is a Service's cluster IP or node port, which the server allocates."""
    if group_kind != objects.SERVICE or value in ("None", ["None"]):
        return False
    return path[-1] in ("clusterIP", "clusterIPs", "healthCheckNodePort", "nodePort")


def is_addition(step: steps.Step, extra: Extra) -> bool:
    """Return whether a person added the field with kubectl, in a place where that counts as drift."""
    path = extra.path
    if path[0] == "metadata" or path == ("spec", "replicas") or path[-1] == _RESTARTED_AT:
        return False
    if step.id.group_kind == objects.SECRET and path[0] == "data":
        return False
    return bool(extra.holders) and all(map(managers.is_person, extra.holders))


def with_their_defaults(extras: Sequence[Extra], is_chosen: Callable[[Extra], bool]) -> list[Extra]:
    """Return the chosen extras, each widened to its parent structure if only defaults would remain there."""
    groups: dict[Path, list[Extra]] = {}
    for extra in extras:
        groups.setdefault(extra.path[: extra.depth], []).append(extra)
    found = []
    for root, members in groups.items():
        chosen = [each for each in members if is_chosen(each)]
        rest_is_unheld = not any(each.holders for each in members if not is_chosen(each))
        # A label or annotation is never a default that follows from its neighbours.
        is_structure = not any("metadata" in each.path[len(root) - 2 :] for each in members)
        if chosen and len(members) > 1 and rest_is_unheld and is_structure:
            chosen = [Extra(root, None, len(root), chosen[0].holders)]
        found += chosen
    return found


def without(obj: Json, extras: Iterable[Extra]) -> Json:
    """Return a copy of an object without these extras, and without the maps that this leaves empty."""
    result = copy.deepcopy(obj)
    # Work backwards, so that removing a list item does not shift the indexes still to come.
    for extra in sorted(extras, key=lambda each: each.path, reverse=True):
        for end in range(len(extra.path), extra.depth - 1, -1):
            parent = dig(result, *extra.path[: end - 1])
            last = extra.path[end - 1]
            if isinstance(parent, list):
                del parent[int(last)]
            elif parent:
                parent.pop(last, None)
            if parent:
                break
    return result
