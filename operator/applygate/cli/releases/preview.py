"""Works out from the history what a rollback would change, and what it would leave.

The stored releases are in the operator's namespace, which the caller may not be allowed to read.
"""

from collections.abc import Iterator
from typing import NamedTuple

from applygate.model import inventory
from applygate.model.objects import Json
from applygate.plan import changes, going_back
from applygate.plan.changes import Change, Image
from applygate.plan.releases import History, Release

_UNDONE: dict[changes.Action, changes.Action] = {
    "created": "pruned",
    "changed": "changed",
    "pruned": "created",
}


class Preview(NamedTuple):
    """What a rollback would do."""

    changed: list[Change]
    left: list[str]  # the objects that differ and stay as they are
    orphaned: list[str]  # the objects that leave the set without being deleted
    gaps: list[str]  # what the history cannot tell


def of(status: Json, target: Release) -> Preview:
    """Predict a rollback of the set with this status."""
    history = History.of(status)
    running = history.running or history.latest
    current = list(_lineage(history, running.number))
    wanted = list(_lineage(history, target.number))
    undone = [number for number in current if number not in wanted]
    redone = [number for number in reversed(wanted) if number not in current]
    net: dict[str, Change] = {}
    gaps = []
    for number in (*undone, *redone):
        release = history.find(number)
        if release is None or release.changes is None:
            gaps.append(f"the history does not say what release {number} changed")
            continue
        if omitted := release.changes.get("omitted"):
            gaps.append(f"{release.title} changed {omitted} more, which the history only counts")
        for change in changes.read(release.changes):
            step = _reversed(change) if number in undone else change
            if combined := _combined(net.pop(change.subject, None), step):
                net[change.subject] = combined
    entries = {str(entry.id): entry for entry, _ in map(inventory.decode, status.get("inventory") or ())}
    preview = Preview([], [], [], gaps)
    for subject, change in net.items():
        entry = entries.get(subject)
        if going_back.is_left_alone(entry) if entry else change.kind in going_back.UNTOUCHED_KINDS:
            preview.left.append(subject)
        elif entry and (entry.adopted or (change.action == "pruned" and entry.keep)):
            preview.orphaned.append(subject)
        else:
            preview.changed.append(change)
    return preview


def _lineage(history: History, number: int) -> Iterator[int]:
    """Yield a release's number, and then those of the releases on top of which it was applied."""
    oldest = history[-1].number
    while number >= oldest:
        yield number
        previous = history.find(number - 1)
        # A release that was retried after its rollback has written again.
        if previous and previous.rolled_back_to and not previous.wrote:
            number = previous.rolled_back_to
        else:
            number -= 1


def _reversed(change: Change) -> Change:
    images = tuple(Image(each.container, each.after, each.before) for each in change.images)
    return Change(_UNDONE[change.action], change.subject, images)


def _combined(first: Change | None, second: Change) -> Change | None:
    """Return the effect of two changes to one object, or None if they cancel out."""
    if first is None:
        return second
    if (first.action, second.action) == ("created", "pruned"):
        return None
    images = {each.container: each for each in first.images}
    for each in second.images:
        images[each.container] = each._replace(before=images.get(each.container, each).before)
    action = "changed" if first.action == "pruned" else first.action
    differing = tuple(each for each in images.values() if each.before != each.after)
    return Change("pruned" if second.action == "pruned" else action, first.subject, differing)
