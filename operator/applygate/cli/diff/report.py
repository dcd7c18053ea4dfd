"""Findings as lines: a heading and a unified diff for each object, refusals last, then the counts."""

import collections
import difflib
from collections.abc import Iterator, Sequence
from typing import Any

from applygate.cli import terminal
from applygate.cli.diff import masking
from applygate.cli.diff.compare import Finding
from applygate.cli.terminal import Line, Style
from applygate.model import fields, names, objects
from applygate.model.objects import Json
from applygate.render import writing
from applygate.sets import marks, outcomes, preview, undoing

# In the order of the counts: the heading's word, the count's words, and the colour.
_ACTIONS: dict[preview.Action, tuple[str, str, Style]] = {
    "create": ("create", "to create", "green"),
    "update": ("change", "to change", "yellow"),
    "recreate": ("recreate", "to recreate", "yellow"),
    "rerun": ("rerun", "to run again", "yellow"),
    "prune": ("prune", "to prune", "red"),
    "release": ("release", "to release", "yellow"),
    "held": ("held", "held", "yellow"),
    "refused": ("refused", "refused", "red"),
    "same": ("same", "unchanged", ""),
}
_OUR_NOTES = (names.OWNER_NAME, names.RELEASE, "kubectl.kubernetes.io/last-applied-configuration")
_SIGNS: dict[str, tuple[Style, str]] = {"+": ("green", " (after)"), "-": ("red", " (before)")}


def report(key: names.Key, findings: Sequence[Finding], width: int | None) -> Iterator[Line]:
    owner = names.owner_value(key)
    for finding in sorted(findings, key=lambda each: each.is_refused):
        if finding.preview.action != "same":
            yield from _finding(finding, owner, width)
    counts = collections.Counter(map(_action, findings))
    parts = [f"{counts[action]} {words}" for action, (_, words, _) in _ACTIONS.items() if counts[action]]
    unchecked = sum(each.preview.action == "unchecked" for each in findings)
    caveat = f" ({unchecked} not checked)" if unchecked else ""
    yield [(f"ManifestSet {key}: {', '.join(parts) or 'no objects'}{caveat}", "bold")]


def _action(finding: Finding) -> preview.Action:
    if finding.preview.action != "unchecked":
        return finding.preview.action
    return "update" if finding.preview.live else "create"


def _finding(finding: Finding, owner: str, width: int | None) -> Iterator[Line]:
    found = finding.preview
    word, _, style = _ACTIONS[_action(finding)]
    yield [(f"{word} ", style), (str(finding.id), "bold")]
    changes = list(_changes(finding, owner))
    notes = [found.note]
    if found.refused and finding.is_refused:
        notes.append(f"{found.refused.reason}: {found.refused.message}")
    elif found.refused:
        notes.append("immutable: " + ", ".join(each["path"] for each in found.refused.fields))
    elif found.action == "update" and found.live and marks.owner(found.live) != owner:
        notes.append("it exists, and this set would take it over")
    elif found.action == "rerun" and not changes:
        notes.append("it runs again for each release")
    elif found.action == "update" and not changes:
        is_gate = finding.id.group_kind == (names.GROUP, names.GATE_KIND)
        notes.append("re-armed for the new release" if is_gate else "only applygate's own marks change")
    for note in map(terminal.one_line, filter(None, notes)):
        yield from terminal.lines(
            terminal.wrap(note, width and width - 2), "red" if finding.is_refused else "cyan", 2
        )
    yield from changes
    yield []


def _changes(finding: Finding, owner: str) -> Iterator[Line]:
    step, live, result = finding.step, finding.preview.live, finding.preview.result
    if step is None or result is None:  # nothing says where a pruned object's text came from
        return
    if finding.preview.action != "update":
        # No dry run, or a new object: the manifest is compared, so the server's defaults must stay out.
        result = step.body
        live = live and _as_written(live, result, names.field_manager(owner), finding.preview.refused)
    masks = masking.Masks()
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
        """We hold an atomic list whole, defaults and all. The diagnosis has told those from what matters."""
        if not in_the_way or change.new is not fields.ABSENT or isinstance(change.path[-1], int):
            return False
        is_ours = manager in fields.owners(live, change.path, exact=True)
        return not is_ours and fields.spell(change.path) not in in_the_way

    changes = undoing.changes(live, manifest, manager)
    return undoing.undo(manifest, live, [each for each in changes if not is_default(each)])


def _unmarked(body: Json) -> Json:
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
