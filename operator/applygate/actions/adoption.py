"""Field managers as an object changes hands: which are our predecessors, and what is left of ours. Pure."""

import collections
from collections.abc import Sequence

from applygate.actions.update import extras
from applygate.model import fields, managers, names, ownership, times
from applygate.model.objects import Json

_UNKNOWN = "before-first-apply"  # the server's name for all that came before managedFields
_GITOPS_MANAGERS = ("kustomize-controller", "helm-controller", *ownership.ARGO_MANAGERS)
_DEPLOY_TOOLS = (*ownership.DEPLOY_TOOLS, "kubectl-last-applied", _UNKNOWN)
_SAMPLE = 500  # fields that are counted, evenly spread: a CRD has tens of thousands
_NOT_SETTINGS = {
    ("apiVersion",),
    ("kind",),
    ("metadata", "name"),
    ("metadata", "namespace"),
    ("metadata", "labels", names.OWNER),
    ("metadata", "annotations", names.OWNER_NAME),
}


def is_adoption(live: Json, manager: str) -> bool:
    """Whether an apply would take the object over: we have not applied it, or it has lost our label since."""
    ours = names.field_manager(ownership.owner(live)) == manager and fields.applied_entry(live, manager)
    return not ours or bool(ownership.rivals(live))


def earlier_tools(live: Json, body: Json, manager: str, adopts: bool) -> set[str]:
    """The managers whose fields count as those of our last apply: what the manifest lacks of them goes."""
    present = {each.get("manager", "") for each in managers.entries(live)}
    tools = {manager, *filter(ownership.is_set_manager, present)}
    if not is_adoption(live, manager):
        return tools
    tools.add(managers.RELEASED)
    # With our label and none of our fields, it was restored from a backup or has lost its managedFields.
    if adopts or names.field_manager(ownership.owner(live)) == manager:
        tools.update(
            _DEPLOY_TOOLS, _holders_of_most(live, body), _GITOPS_MANAGERS if ownership.rivals(live) else ()
        )
    return tools


def is_earlier(entry: Json, tools: set[str], manager: str) -> bool:
    """Whether an entry is an earlier tool's. One of a subresource never is, and our own patch's always."""
    own_apply = fields.is_our_apply(entry, manager)
    return entry.get("manager") in tools and not entry.get("subresource") and not own_apply


def is_inherited(extra: extras.Extra, tools: set[str], manager: str) -> bool:
    """Whether only earlier tools hold a field. An ownerReference, or metadata of unknown origin, never is."""
    if extra.path[:2] == ("metadata", "ownerReferences"):
        return False
    if extra.path[0] == "metadata" and any(each.get("manager") == _UNKNOWN for each in extra.holders):
        return False
    return bool(extra.holders) and all(is_earlier(each, tools, manager) for each in extra.holders)


def _holders_of_most(live: Json, body: Json) -> set[str]:
    """The managers that hold more than half of the fields that a manifest sets."""
    settings = [path for path in fields.leaves(fields.authored(body)) if path not in _NOT_SETTINGS]
    settings = settings[:: len(settings) // _SAMPLE + 1]
    counts: collections.Counter[str] = collections.Counter()
    for path in settings:
        if there := fields.translate(path, body, live):
            holders = managers.holders(live, there)
            counts.update({each.get("manager", "") for each in holders if not each.get("subresource")})
    return {name for name, count in counts.items() if 2 * count > len(settings)}


def with_ours(entries: Sequence[Json], api_version: str, manager: str, held: Json) -> list[Json]:
    """These entries, with one that says that our apply holds these fields in place of all of ours."""
    ours = entry(manager, "Apply", api_version, held)
    return [ours, *(each for each in entries if each.get("manager") != manager)]


def without_ours(live: Json, manager: str) -> list[Json]:
    """The managedFields of an object that we let go of.

    What we held moves under a field that no object has. So it conflicts with nobody, and a set that adopts
    the object still knows it. With no entry at all, the server would make up one that conflicts everywhere.
    """
    ours = [each for each in managers.entries(live) if each.get("manager") in (manager, managers.RELEASED)]
    held = managers.union(managers.fields_of(each, live) for each in ours)
    released = entry(managers.RELEASED, "Update", live["apiVersion"], {f"f:{managers.RELEASED}": held})
    others = [each for each in managers.entries(live) if each not in ours]
    # An apply at this time or after counts as a later one. It is the server's time, as our clock may differ.
    if latest := max((each.get("time") or "" for each in managers.entries(live)), default=""):
        is_taken = any(each.get("time") == latest and ownership.is_by_a_deploy_tool(each) for each in others)
        released["time"] = times.stamp((times.parse(latest) or 0) + 1) if is_taken else latest
    return [*others, *([released] if ours else [])]


def entry(manager: str, operation: str, api_version: str, held: Json) -> Json:
    """Build a managedFields entry."""
    identity = {"manager": manager, "operation": operation, "apiVersion": api_version}
    return identity | {"fieldsType": "FieldsV1", "fieldsV1": held}
