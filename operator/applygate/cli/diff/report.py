"""Describe what `diff` has predicted, with secrets masked, and print that as a table or as JSON."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from applygate.actions import messages, outcomes
from applygate.actions.decide import Action
from applygate.actions.update import undo_changes
from applygate.cli import terminal
from applygate.cli.diff import lines, masking
from applygate.cli.diff.compare import PredictedChange
from applygate.cli.diff.lines import DiffLine
from applygate.cli.terminal import Line, Style
from applygate.model import fields, names, objects, ownership
from applygate.model.objects import Json, ObjectId
from applygate.model.results import present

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
_SIGNS: dict[str, tuple[Style, str]] = {
    "+": ("green", " (after)"),
    "-": ("red", " (before)"),
    " ": ("", ""),
    "@": ("dim", ""),
}


class ObjectDiff(NamedTuple):
    """What would happen to one object, in words and lines that hold no secret."""

    id: ObjectId
    action: str
    style: Style
    is_checked: bool  # the server has accepted or refused a dry run
    reason: str | None  # of a refusal
    notes: list[str]
    warnings: Sequence[str]
    lines: list[DiffLine]

    def to_json(self) -> Json:
        """Return the object's entry in `diff -o json`."""
        marked = (f"@@ {each.text} @@" if each.sign == "@" else each.sign + each.text for each in self.lines)
        return present(
            {
                "group": self.id.group,
                "kind": self.id.kind,
                "namespace": self.id.namespace or None,
                "name": self.id.name,
                "action": self.action,
                "checked": self.is_checked,
                "reason": self.reason,
                "notes": self.notes,
                "warnings": list(self.warnings),
                "diff": "".join(f"{line}\n" for line in marked),
            }
        )


class SetDiff(NamedTuple):
    """What would happen to the objects of one set, with the refusals last."""

    key: names.Key
    objects: list[ObjectDiff]

    @property
    def counts(self) -> collections.Counter[str]:
        return collections.Counter(each.action for each in self.objects)

    @property
    def summary(self) -> str:
        """The counts as a phrase."""
        counts = self.counts
        parts = [f"{counts[action]} {words}" for action, words, _ in _ACTIONS.values() if counts[action]]
        unchecked = sum(not each.is_checked for each in self.objects)
        return (", ".join(parts) or "no objects") + (f" ({unchecked} not checked)" if unchecked else "")

    def to_json(self) -> Json:
        """Return the set's entry in `diff -o json`."""
        identity = present({"namespace": self.key.namespace, "name": self.key.name or None})
        return identity | {"counts": self.counts, "objects": [each.to_json() for each in self.objects]}


def of_set(key: names.Key, predicted: Sequence[PredictedChange], summary_only: bool) -> SetDiff:
    """Describe the predictions for one set. With `summary_only`, the lines are left out."""
    owner = names.owner_value(key)
    ordered = sorted(predicted, key=lambda each: each.is_refused)
    return SetDiff(key, [_describe(each, owner, summary_only) for each in ordered])


def warn(predicted: Iterable[PredictedChange]) -> None:
    """Print the warnings that the applies would give, to standard error."""
    for change in predicted:
        for warning in change.preview.warnings:
            terminal.complain("warning", f"{change.id}: {warning}")


def to_json(sets: Iterable[SetDiff]) -> Json:
    """Return the document that `-o json` prints."""
    return {"sets": [each.to_json() for each in sets]}


def table(diff: SetDiff, width: int | None, summary_only: bool) -> Iterator[Line]:
    """Yield the output for a terminal or a log. Sentences are wrapped to `width`, unless that is None."""
    for each in diff.objects:
        if each.action == "same":
            continue
        yield from terminal.fitted([[(f"{each.action} ", each.style), (str(each.id), "bold")]], width)
        for note in each.notes:
            wrapped = terminal.wrap(terminal.one_line(note), width and width - 2)
            yield from terminal.lines(wrapped, "red" if each.reason else "cyan", 2)
        for sign, words in each.lines:
            yield [(f"  @@ {words}", "dim")] if sign == "@" else [(f"{sign} {words}", _SIGNS[sign][0])]
        if not summary_only:
            yield []
    yield from terminal.fitted([[(f"{diff.key.heading}: {diff.summary}", "bold")]], width)


def _action(change: PredictedChange) -> Action:
    """Return the action to show. An object without a dry run is shown with the intended action."""
    if change.preview.action != Action.UNCHECKED:
        return change.preview.action
    return Action.UPDATE if change.preview.live else Action.CREATE


def _describe(change: PredictedChange, owner: str, summary_only: bool) -> ObjectDiff:
    found = change.preview
    word, _, style = _ACTIONS[_action(change)]
    has_lines = change.differs and not (summary_only and found.live is None)
    changes = list(_changes(change, owner)) if has_lines else []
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
    return ObjectDiff(
        change.id,
        word,
        style,
        is_checked=found.action != Action.UNCHECKED,
        reason=found.refused.reason if found.refused and change.is_refused else None,
        notes=list(filter(None, notes)),
        warnings=found.warnings,
        lines=[] if summary_only else changes,
    )


def _changes(change: PredictedChange, owner: str) -> Iterator[DiffLine]:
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
    before = masks.hide(_unmarked(live), step.secret) if live else None
    for sign, words in lines.compare(before, masks.hide(_unmarked(result), step.secret)):
        yield DiffLine(sign, masks.finish(words, _SIGNS[sign][1] if before else ""))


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
