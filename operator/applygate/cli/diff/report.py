"""Findings as lines: a heading and a unified diff for each object, refusals last, then the counts."""

import collections
import difflib
from collections.abc import Iterator, Sequence
from typing import Any

from applygate.actions import messages, outcomes
from applygate.actions.decide import Action
from applygate.actions.update import undo_changes
from applygate.cli import terminal
from applygate.cli.apply import planning
from applygate.cli.diff import masking
from applygate.cli.diff.compare import Finding
from applygate.cli.terminal import Line, Style
from applygate.model import fields, names, objects, ownership
from applygate.model.objects import Json
from applygate.render import writing

# In the order of the counts: the heading's word, the count's words, and the colour.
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
    key: names.Key, findings: Sequence[Finding], width: int | None, brief: bool = False
) -> Iterator[Line]:
    """One set's part of the output. `width` is the terminal's, if lines are to be wrapped.

    If `brief`, it has no unified diffs.
    """
    owner = names.owner_value(key)
    for finding in sorted(findings, key=lambda each: each.is_refused):
        if finding.preview.action != Action.NOTHING:
            yield from _finding(finding, owner, width, brief)
    counts = collections.Counter(map(_action, findings))
    parts = [f"{counts[action]} {words}" for action, (_, words, _) in _ACTIONS.items() if counts[action]]
    unchecked = sum(each.preview.action == Action.UNCHECKED for each in findings)
    caveat = f" ({unchecked} not checked)" if unchecked else ""
    title = planning.title(key) if isinstance(key, names.CommandKey) else key.title
    yield [(f"{title}: {', '.join(parts) or 'no objects'}{caveat}", "bold")]


def _action(finding: Finding) -> Action:
    """What to call a finding. One that could not be checked is called by what is intended."""
    if finding.preview.action != Action.UNCHECKED:
        return finding.preview.action
    return Action.UPDATE if finding.preview.live else Action.CREATE


def _finding(finding: Finding, owner: str, width: int | None, brief: bool) -> Iterator[Line]:
    found = finding.preview
    word, _, style = _ACTIONS[_action(finding)]
    yield [(f"{word} ", style), (str(finding.id), "bold")]
    changes = [] if brief and found.live is None else list(_changes(finding, owner))
    notes = [found.note]
    if found.refused and finding.is_refused:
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
        is_gate = finding.id.group_kind == (names.GROUP, names.GATE_KIND)
        notes.append("re-armed for the new release" if is_gate else "only applygate's own marks change")
    for note in map(terminal.one_line, filter(None, notes)):
        yield from terminal.lines(
            terminal.wrap(note, width and width - 2), "red" if finding.is_refused else "cyan", 2
        )
    if not brief:
        yield from (*changes, [])


def _changes(finding: Finding, owner: str) -> Iterator[Line]:
    """The unified diff of one object, with its secrets masked."""
    step = finding.step
    live = finding.preview.live
    result = finding.preview.result
    if step is None or result is None:  # nothing says where a pruned object's text came from
        return
    if finding.preview.action != Action.UPDATE:
        # No dry run, or a new object: the manifest is compared, so the server's defaults must stay out.
        result = step.body
        live = live and _as_written(live, result, names.field_manager(owner), finding.preview.refused)
    masks = masking.Masks(messages.secrets(step, finding.preview.live))
    before, after = (
        writing.to_yaml([_sorted(masks.hide(_unmarked(body), step.secret))]).removesuffix("\n").split("\n")
        if body
        else []
        for body in (live, result)
    )
    for line in list(difflib.unified_diff(before, after, lineterm=""))[3:]:  # past the headers
        style, remark = _SIGNS.get(line[0], ("", ""))
        if line.startswith("@@"):
            yield [("  ...", "dim")]
        else:
            yield [(f"{line[0]} {masks.finish(line[1:], remark if before else '')}", style)]


def _as_written(live: Json, manifest: Json, manager: str, refused: outcomes.Refused | None) -> Json:
    """The manifest that would give the live object."""
    in_the_way = {each["path"] for each in refused.fields} if refused else set()

    def is_default(change: fields.Change) -> bool:
        """Whether it is only a default in an atomic list, which we hold whole. The diagnosis has told."""
        if not in_the_way or change.new is not fields.ABSENT or isinstance(change.path[-1], int):
            return False
        is_ours = manager in fields.owners(live, change.path, exact=True)
        return not is_ours and fields.spell(change.path) not in in_the_way

    changes = undo_changes.changes(live, manifest, manager)
    return undo_changes.undo(manifest, live, [each for each in changes if not is_default(each)])


def _unmarked(body: Json) -> Json:
    """An object without what the server and applygate add to it."""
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
