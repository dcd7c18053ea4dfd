"""What an object has that its manifest does not ask for, and taking such fields out again. Pure."""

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
    """A leaf, or a whole list item, that the manifest leaves out or leaves blank."""

    path: Path
    value: Any
    depth: int  # the first this many parts of the path name the outermost thing that the manifest lacks
    holders: Sequence[Json] = ()  # managedFields entries, without that of our own applies


def find(obj: Json, body: Json, manager: str) -> list[Extra]:
    """The extras of an object over a manifest, apart from its status and the server's own metadata."""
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
    """Whether a manifest leaves a field to the server, as with `clusterIP: ""`."""
    return value is ABSENT or value is None or value == ""


def changeable(step: steps.Step, obj: Json, extras: Iterable[Extra]) -> list[Extra]:
    """Those that we may change at all: not what `drift.ignore` covers, or what the server allocated."""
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
    """Whether a value is an address or a port out of a pool, of which a fresh create could get any."""
    if group_kind != objects.SERVICE or value in ("None", ["None"]):
        return False
    return path[-1] in ("clusterIP", "clusterIPs", "healthCheckNodePort", "nodePort")


def is_addition(step: steps.Step, extra: Extra) -> bool:
    """Whether a person added it with kubectl, in a place where that counts as drift."""
    path = extra.path
    if path[0] == "metadata" or path == ("spec", "replicas") or path[-1] == _RESTARTED_AT:
        return False
    if step.id.group_kind == objects.SECRET and path[0] == "data":
        return False
    return bool(extra.holders) and all(map(managers.is_person, extra.holders))


def with_their_defaults(extras: Sequence[Extra], is_chosen: Callable[[Extra], bool]) -> list[Extra]:
    """The chosen extras, each as the whole structure that it is part of if only defaults would be left."""
    groups: dict[Path, list[Extra]] = {}
    for extra in extras:
        groups.setdefault(extra.path[: extra.depth], []).append(extra)
    found = []
    for root, members in groups.items():
        chosen = [each for each in members if is_chosen(each)]
        rest_is_unheld = not any(each.holders for each in members if not is_chosen(each))
        # Labels and annotations are no defaults of one another.
        is_structure = not any("metadata" in each.path[len(root) - 2 :] for each in members)
        if chosen and len(members) > 1 and rest_is_unheld and is_structure:
            chosen = [Extra(root, None, len(root), chosen[0].holders)]
        found += chosen
    return found


def without(obj: Json, extras: Iterable[Extra]) -> Json:
    """A copy without these extras, or the maps that held nothing else."""
    result = copy.deepcopy(obj)
    # From the back, so that removing a list item moves none that is still to come.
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
