"""Handles nulls, empty maps and empty lists, which server-side apply treats differently from a create."""

from typing import Any

from applygate.actions.update import defaults
from applygate.kube.errors import ApiError
from applygate.model import fields, objects
from applygate.model.objects import Json, Path, dig


def without_rejected(body: Json, rejection: ApiError) -> Json:
    """Return the manifest without the null fields that an error blames."""
    blamed = {each.get("field") for each in rejection.causes}
    nulls = [path for path, value in fields.blanks(body) if isinstance(path[-1], str) and value is None]
    if body.get("parameters") == {} and not _is_custom(body):
        nulls.append(("parameters",))  # a StorageClass treats `{}` as a change from no parameters
    rejected = [path for path in nulls if fields.spell(path).replace("\\.", ".") in blamed]
    return fields.edited(body, [(path, fields.ABSENT) for path in rejected])


def over_our_maps(body: Json, live: Json, written: Json) -> list[Path]:
    """Return the manifest's nulls that replace a map of ours.

    An apply removes the map only if they are omitted.

    `written` is our managedFields tree. It cannot tell an earlier `{}` from an earlier null, so a map counts
    as ours only if we own one of its fields, or if it holds nothing but defaults.
    """
    if _is_custom(body):
        return []
    found = []
    for path, value in fields.blanks(body):
        in_live = fields.translate(path, body, live) if value is None else None
        if in_live is None or not isinstance(in_live[-1], str):
            continue
        if _holds_part_of(written, live, in_live) or defaults.is_empty_map(in_live, dig(live, *in_live)):
            found.append(path)
    return found


def empty_values(body: Json) -> list[Path]:
    """Return the paths of a manifest's empty maps, and of its empty lists if the server stores those."""
    empty: tuple[Any, ...] = ({}, []) if _is_custom(body) else ({},)
    return [path for path, value in fields.blanks(body) if value in empty]


def may_lose_empty_value(body: Json, live: Json, written: Json) -> bool:
    """Return whether an apply may remove an empty map or list of the manifest along with our old fields."""
    for path in empty_values(body):
        in_live = fields.translate(path, body, live)
        if in_live is None:
            continue
        if _holds_part_of(written, live, in_live):
            return True
        # No manager owns an empty list with merge keys, so a map of only such lists is removed too.
        parent = dig(body, *path[:-1])
        if isinstance(parent, dict) and all(value == [] for value in parent.values()):
            return True
    return False


def _holds_part_of(written: Json, live: Json, path: Path) -> bool:
    """Return whether a managedFields tree owns fields below a path, rather than the value as a whole."""
    covers_any_key = fields.holds(written, live, (*path, ""), exact=False)
    return fields.holds(written, live, path, exact=True) and not covers_any_key


def _is_custom(body: Json) -> bool:
    return objects.is_custom(objects.identify(body).group)
