"""Formats a diff: a heading and a unified diff for each object, with refusals last, and then the counts."""

import collections
import difflib
from collections.abc import Iterator, Sequence
from typing import Any

from applygate.actions import messages, outcomes
from applygate.actions.decide import Action
from applygate.actions.update import undo_changes
from applygate.cli import terminal
from applygate.cli.diff import masking
from applygate.cli.diff.compare import PredictedChange
from applygate.cli.terminal import Line, Style
from applygate.model import fields, names, objects, ownership
from applygate.model.objects import Json
from applygate.render import writing

# For each action, in the order of the counts: the word in a heading, the words in the counts, and the colour.
_ACTIONS: dict[Action, tuple[str, str, Style]] = {
    Action.CREATE: ("create", "to create", "green"),
    Action.UPDATE: ("change", "to change", "yellow"),
    Action.RECREATE: ("recreate", "to recreate", "yellow"),
    Action.RERUN: ("rerun", "to run again", "yellow"),
    Action.PRUNE: ("prune", "to prune", "red"),
    Action.ORPHAN: ("release", "to release", "yellow"),
    Action.MOVE: ("move", "to move", "yellow"),
    Action.HOLD: ("held", "held", "yellow"),
    Action.REFUSE: ("refused", "refused", "red"),
    Action.NOTHING: ("same", "unchanged", ""),
}
_OUR_NOTES = (names.OWNER_NAME, names.RELEASE, names.LAST_APPLIED)
_SIGNS: dict[str, tuple[Style, str]] = {"+": ("green", " (after)"), "-": ("red", " (before)")}


def report(
    key: names.Key, predicted: Sequence[PredictedChange], width: int | None, summary_only: bool = False
) -> Iterator[Line]:
    """Yield the output for one set. Lines are wrapped to `width`, unless that is None.

    With `summary_only`, the unified diffs are left out.
    """
    owner = names.owner_value(key)
    for change in sorted(predicted, key=lambda each: each.is_refused):
        if change.preview.action != Action.NOTHING:
            yield from _describe(change, owner, width, summary_only)
    counts = collections.Counter(map(_action, predicted))
    parts = [f"{counts[action]} {words}" for action, (_, words, _) in _ACTIONS.items() if counts[action]]
    unchecked = sum(each.preview.action == Action.UNCHECKED for each in predicted)
    caveat = f" ({unchecked} not checked)" if unchecked else ""
    total: Line = [(f"{key.heading}: {', '.join(parts) or 'no objects'}{caveat}", "bold")]
    yield from terminal.fitted([total], width)


def _action(change: PredictedChange) -> Action:
    """Return the action to show. An object without a dry run is shown with the intended action."""
    if change.preview.action != Action.UNCHECKED:
        return change.preview.action
    return Action.UPDATE if change.preview.live else Action.CREATE


def _describe(change: PredictedChange, owner: str, width: int | None, summary_only: bool) -> Iterator[Line]:
    found = change.preview
    word, _, style = _ACTIONS[_action(change)]
    yield from terminal.fitted([[(f"{word} ", style), (str(change.id), "bold")]], width)
    changes = [] if summary_only and found.live is None else list(_changes(change, owner))
    notes = [found.note]
    if found.refused and change.is_refused:
        notes.append(f"{found.refused.reason}: {found.refused.message}")
    elif found.refused:
        notes.append("immutable: " + ", ".join(each["path"] for each in found.refused.fields))
    elif (
        found.action == Action.UPDATE
        and found.live
        and found.result
        and ownership.owner(found.live) != ownership.owner(found.result)
    ):
        notes.append("it exists, and this set would take it over")
    elif found.action == Action.RERUN and not changes:
        notes.append("it runs again for each release")
    elif found.action == Action.UPDATE and not changes:
        is_gate = change.id.group_kind == (names.GROUP, names.GATE_KIND)
        notes.append("re-armed for the new release" if is_gate else "only applygate's own marks change")
    for note in map(terminal.one_line, filter(None, notes)):
        yield from terminal.lines(
            terminal.wrap(note, width and width - 2), "red" if change.is_refused else "cyan", 2
        )
    if not summary_only:
        yield from (*changes, [])


def _changes(change: PredictedChange, owner: str) -> Iterator[Line]:
    """Yield the unified diff of one object, with its secrets masked."""
    step = change.step
    live = change.preview.live
    result = change.preview.result
    if step is None or result is None:  # a pruned object may have come from a Secret source
        return
    if change.preview.action != Action.UPDATE:
        # Without a dry run's result the manifest is compared, so the server's defaults must be left out.
        result = step.body
        live = live and _as_written(live, result, names.field_manager(owner), change.preview.refused)
    masks = masking.Masks(messages.secrets(step, change.preview.live))
    before, after = (
        writing.to_yaml([_sorted(masks.hide(_unmarked(body), step.secret))]).removesuffix("\n").split("\n")
        if body
        else []
        for body in (live, result)
    )
    for line in list(difflib.unified_diff(before, after, lineterm=""))[3:]:  # skips the headers
        style, remark = _SIGNS.get(line[0], ("", ""))
        if line.startswith("@@"):
            yield [("  ...", "dim")]
        else:
            yield [(f"{line[0]} {masks.finish(line[1:], remark if before else '')}", style)]


def _as_written(live: Json, manifest: Json, manager: str, refused: outcomes.ApplyError | None) -> Json:
    """Return the manifest that would give the live object."""
    in_the_way = {each["path"] for each in refused.fields} if refused else set()

    def is_default(change: fields.Change) -> bool:
        """Return whether a change is only a default within an atomic list of ours, by the
        error's diagnosis.
        """
        if not in_the_way or change.new is not fields.ABSENT or isinstance(change.path[-1], int):
            return False
        is_ours = manager in fields.owners(live, change.path, exact=True)
        return not is_ours and fields.spell(change.path) not in in_the_way

    changes = undo_changes.changes(live, manifest, manager)
    return undo_changes.undo(manifest, live, [each for each in changes if not is_default(each)])


def _unmarked(body: Json) -> Json:
    """Return an object without the fields that the server and applygate add."""
    body = fields.authored(body)
    is_gate = objects.identify(body).group_kind == (names.GROUP, names.GATE_KIND)
    ours = {"labels": (names.OWNER,), "annotations": (*_OUR_NOTES, *[names.REQUESTED_AT] * is_gate)}
    for section, keys in ours.items():
        entries = body["metadata"].pop(section, None) or {}
        if kept := {key: value for key, value in entries.items() if key not in keys}:
            body["metadata"][section] = kept
    return body


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value
