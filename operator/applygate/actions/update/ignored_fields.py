"""`drift.ignore`: the body to send for an object that exists, so that those fields stay as they are."""

from typing import Any

from applygate.actions.update import same_items
from applygate.checks.errors import InvalidCheck
from applygate.checks.jsonpath import paths
from applygate.kube.errors import ApiError
from applygate.model import fields, names, objects
from applygate.model.objects import Json, Path, dig
from applygate.plan import steps

_GATE = (names.GROUP, names.GATE_KIND)


def body_for(step: steps.Step, live: Json, manager: str) -> Json:
    """The step's body, changed so that an apply leaves the ignored fields of `live` alone.

    Leaving out a field that only we hold would reset it, so that one is sent with its live value. The
    caller makes the apply conditional on the version of `live`.
    """
    body = step.body
    if not step.ignore:
        return body
    written = live | {"metadata": fields.authored(live)["metadata"]}
    in_body = places(step, body)
    in_live = places(step, written)
    # List items are recognised by what is not ignored.
    plain_body = _blanked(body, in_body)
    plain_live = _blanked(written, in_live)
    match = same_items.pair
    edits: dict[Path, Any] = {}
    for path in in_body:
        there = fields.translate(path, plain_body, plain_live, match)
        if there and dig(written, *there) is None and isinstance(path[-1], str):
            edits[path] = fields.ABSENT
    for there in in_live:
        here = fields.translate(there, plain_live, plain_body, match)
        if here is None and there in in_body and _goes_by_position(there, written, body):
            here = there
        if not here or not _has_place_for(here, body):
            continue
        value = dig(written, *there)
        others = set(fields.owners(live, there, exact=True)) - {manager}
        if others and isinstance(here[-1], str) and not isinstance(value, dict | list):
            edits[here] = fields.ABSENT
        elif dig(body, *here) is not None or manager in fields.owners(live, there):
            edits[here] = value
    outermost = [
        (path, value) for path, value in edits.items() if not any(path[:n] in edits for n in range(len(path)))
    ]
    return fields.edited(fields.edited(body, outermost), _our_marks(step, body)) if outermost else body


def places(step: steps.Step, body: Json) -> set[Path]:
    """Where the step's ignored paths lead in an object."""
    try:
        return paths.locate_all(step.ignore, body)
    except InvalidCheck as error:  # too costly on this object: a refusal, like the server's
        raise ApiError(422, f"drift.ignore: {error}") from None


def _has_place_for(path: Path, body: Json) -> bool:
    """Whether the body has the map or list that a path ends in. The live object may have another shape."""
    return isinstance(dig(body, *path[:-1]), dict if isinstance(path[-1], str) else list)


def _goes_by_position(path: Path, live: Json, body: Json) -> bool:
    """Whether a path is a whole item of a list that has no names and has kept its length."""
    old = dig(live, *path[:-1])
    new = dig(body, *path[:-1])
    return isinstance(path[-1], int) and len(old) == len(new) and not fields.index(_has_names, old, new)


def _has_names(old: list[Any], new: list[Any]) -> bool:
    return any(fields.merge_keys(old, new))


def _blanked(body: Json, paths: set[Path]) -> Json:
    """A copy with null in place of each of these fields. A whole list item stays, to be recognised."""
    named = {path for path in paths if path and isinstance(path[-1], str)}
    outermost = (path for path in named if not any(path[:end] in named for end in range(len(path))))
    return fields.edited(body, [(path, None) for path in outermost])


def _our_marks(step: steps.Step, body: Json) -> list[tuple[Path, Any]]:
    """The labels and annotations that we add, which no path may ignore: they say whose the object is."""
    notes = [names.OWNER_NAME, *[names.RELEASE] * step.rerun]
    notes += [names.REQUESTED_AT] if step.id.group_kind == _GATE else []
    marks: list[tuple[Path, Any]] = [(("metadata", "labels", names.OWNER), objects.labels(body)[names.OWNER])]
    return marks + [(("metadata", "annotations", key), objects.annotations(body)[key]) for key in notes]
