"""Adopting, sharing and orphaning objects, and what each does to their managedFields.

A shared object is one that a set adds fields to without owning it, such as the ServiceAccount `default`.
"""

import collections
from collections.abc import Sequence

from applygate.actions.update import extras
from applygate.model import fields, managers, names, objects, ownership, times
from applygate.model.fields import ABSENT
from applygate.model.objects import Json, dig
from applygate.plan import steps

_UNKNOWN = "before-first-apply"  # the server's manager name for fields that predate managedFields
_GITOPS_MANAGERS = ("kustomize-controller", "helm-controller", *ownership.ARGO_MANAGERS)
_DEPLOY_TOOLS = (*ownership.DEPLOY_TOOLS, "kubectl-last-applied", _UNKNOWN)
_SAMPLE = 500  # how many fields to look at, evenly spread: a CRD has tens of thousands
_NOT_SETTINGS = {
    ("apiVersion",),
    ("kind",),
    ("metadata", "name"),
    ("metadata", "namespace"),
    ("metadata", "labels", names.OWNER),
    ("metadata", "annotations", names.OWNER_NAME),
}


def is_adoption(live: Json, manager: str) -> bool:
    """Return whether an apply would take the object over: we never applied it, or it has lost our label."""
    ours = names.field_manager(ownership.owner(live)) == manager and fields.applied_entry(live, manager)
    return not ours or bool(ownership.rivals(live))


def earlier_tools(live: Json, body: Json, manager: str, adopts: bool) -> set[str]:
    """Return the managers that we take over from. An update removes those of their fields that we omit."""
    present = {each.get("manager", "") for each in managers.entries(live)}
    tools = {manager, *filter(ownership.is_set_manager, present)}
    if not is_adoption(live, manager):
        return tools
    tools.add(managers.RELEASED)
    # An object with our label but none of our fields was restored from a backup, or lost its managedFields.
    if adopts or names.field_manager(ownership.owner(live)) == manager:
        tools.update(_DEPLOY_TOOLS, _holders_of_most(live, body))
        if ownership.rivals(live):
            tools.update(_GITOPS_MANAGERS)
    return tools


def is_earlier(entry: Json, tools: set[str], manager: str) -> bool:
    """Return whether a managedFields entry belongs to one of `tools`, other than our own apply.

    The entry of our own patch does. The entry of a subresource never does.
    """
    own_apply = fields.is_our_apply(entry, manager)
    return entry.get("manager") in tools and not entry.get("subresource") and not own_apply


def is_inherited(extra: extras.Extra, tools: set[str], manager: str) -> bool:
    """Return whether only `tools` manage a field.

    Never true of ownerReferences or metadata of unknown origin.
    """
    if extra.path[:2] == ("metadata", "ownerReferences"):
        return False
    if extra.path[0] == "metadata" and any(each.get("manager") == _UNKNOWN for each in extra.holders):
        return False
    return bool(extra.holders) and all(is_earlier(each, tools, manager) for each in extra.holders)


def _holders_of_most(live: Json, body: Json) -> set[str]:
    """Return the managers that own more than half of the fields that a manifest sets."""
    settings = [path for path in fields.leaves(fields.authored(body)) if path not in _NOT_SETTINGS]
    settings = settings[:: len(settings) // _SAMPLE + 1]
    counts: collections.Counter[str] = collections.Counter()
    for path in settings:
        if there := fields.translate(path, body, live):
            holders = managers.holders(live, there)
            counts.update({each.get("manager", "") for each in holders if not each.get("subresource")})
    return {name for name, count in counts.items() if 2 * count > len(settings)}


def with_ours(entries: Sequence[Json], api_version: str, manager: str, held: Json) -> list[Json]:
    """Return the entries with ours replaced by one Apply entry that owns the fields `held`."""
    ours = entry(manager, "Apply", api_version, held)
    return [ours, *(each for each in entries if each.get("manager") != manager)]


def without_ours(live: Json, manager: str) -> list[Json]:
    """Return the managedFields for an object that we orphan.

    Our fields are moved below a field that no object has. There they conflict with nobody, and a set that
    adopts the object can still find them. Removing the entry would not do: if no entry is left, the server
    makes up a manager that conflicts on every field.
    """
    ours = [each for each in managers.entries(live) if each.get("manager") in (manager, managers.RELEASED)]
    held = managers.union(managers.fields_of(each, live) for each in ours)
    released = entry(managers.RELEASED, "Update", live["apiVersion"], {f"f:{managers.RELEASED}": held})
    others = [each for each in managers.entries(live) if each not in ours]
    # Another tool's apply at this time or later counts as a takeover. The time comes from the server's own
    # entries, as our clock may differ.
    if latest := max((each.get("time") or "" for each in managers.entries(live)), default=""):
        is_taken = any(each.get("time") == latest and ownership.is_by_a_deploy_tool(each) for each in others)
        released["time"] = times.stamp((times.parse(latest) or 0) + 1) if is_taken else latest
    return [*others, *([released] if ours else [])]


def entry(manager: str, operation: str, api_version: str, held: Json) -> Json:
    """Build a managedFields entry."""
    identity = {"manager": manager, "operation": operation, "apiVersion": api_version}
    return identity | {"fieldsType": "FieldsV1", "fieldsV1": held}


def holds_manifest(live: Json, step: steps.Step) -> bool:
    """Return whether a live object already has every value of a manifest, apart from our own metadata."""
    for change in fields.changes(fields.authored(live), fields.authored(step.body)):
        is_our_mark = change.path[0] == "metadata" and str(change.path[-1]).startswith(f"{names.GROUP}/")
        is_blank = change.new is None or (change.old is ABSENT and not change.new)  # the server drops blanks
        if change.new is not ABSENT and not is_our_mark and not is_blank:
            return False
    return True


def shared_body(step: steps.Step, live: Json, owner: str) -> Json:
    """Return the manifest to apply to a shared object: it claims no ownership, and removes nothing."""
    body = step.body
    del body["metadata"]["labels"][names.OWNER]
    del body["metadata"]["annotations"][names.OWNER_NAME]
    # An apply replaces the whole list of imagePullSecrets, so an annotation records which entries are ours.
    key = names.PULL_SECRETS + owner
    if body.get("imagePullSecrets") or key in objects.annotations(live):
        ours_before = objects.annotations(live).get(key, "").split(",")
        theirs = [each for each in live.get("imagePullSecrets") or () if each.get("name") not in ours_before]
        ours = [each for each in body.get("imagePullSecrets") or () if each not in theirs]
        body["imagePullSecrets"] = theirs + ours
        body["metadata"]["annotations"][key] = ",".join(str(dig(each, "name")) for each in ours)
    body["metadata"] = {key: value for key, value in body["metadata"].items() if value != {}}
    return body
