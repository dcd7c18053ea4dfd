"""Nulls, empty maps and empty lists in a manifest, where server-side apply differs from a create. Pure."""

from typing import Any

from applygate.actions.update import defaults
from applygate.kube.errors import ApiError
from applygate.model import fields, objects
from applygate.model.objects import Json, Path, dig


def without_refused(body: Json, refusal: ApiError) -> Json:
    """A manifest without the null fields that a refusal blames. It equals the manifest if there are none."""
    blamed = {each.get("field") for each in refusal.causes}
    nulls = [path for path in fields.leaves(body) if isinstance(path[-1], str) and dig(body, *path) is None]
    if body.get("parameters") == {} and not _is_custom(body):
        nulls.append(("parameters",))  # a StorageClass takes an empty map for a change to one that is absent
    refused = [path for path in nulls if fields.spell(path).replace("\\.", ".") in blamed]
    return fields.edited(body, [(path, fields.ABSENT) for path in refused])


def over_our_maps(body: Json, live: Json, written: Json) -> list[Path]:
    """The nulls of a manifest that replace a map of ours. An apply removes such a map only without the null.

    `written` is the tree of the fields that we hold. The tree does not tell an earlier `{}` from an earlier
    null, so a map counts as ours only if we hold one of its fields, or if it has nothing but defaults.
    """
    if _is_custom(body):
        return []
    found = []
    for path in fields.leaves(body):
        in_live = fields.translate(path, body, live) if dig(body, *path) is None else None
        if in_live is None or not isinstance(in_live[-1], str):
            continue
        if _holds_part_of(written, live, in_live) or defaults.is_empty_map(in_live, dig(live, *in_live)):
            found.append(path)
    return found


def empty_values(body: Json) -> list[Path]:
    """The empty maps of a manifest, and its empty lists if the server stores those."""
    empty: tuple[Any, ...] = ({}, []) if _is_custom(body) else ({},)
    return [path for path in fields.leaves(body) if dig(body, *path) in empty]


def may_lose_empty_value(body: Json, live: Json, written: Json) -> bool:
    """Whether an apply may drop an empty map or list of the manifest, along with fields that we hold."""
    for path in empty_values(body):
        in_live = fields.translate(path, body, live)
        if in_live is None:
            continue
        if _holds_part_of(written, live, in_live):
            return True
        # Nobody holds an empty list with merge keys, so a map of only such lists counts as dropped.
        parent = dig(body, *path[:-1])
        if isinstance(parent, dict) and all(value == [] for value in parent.values()):
            return True
    return False


def _holds_part_of(written: Json, live: Json, path: Path) -> bool:
    """Whether a tree has fields or items below a path, rather than the value at that path as a whole."""
    covers_any_key = fields.holds(written, live, (*path, ""), exact=False)
    return fields.holds(written, live, path, exact=True) and not covers_any_key


def _is_custom(body: Json) -> bool:
    return objects.is_custom(objects.identify(body).group)
