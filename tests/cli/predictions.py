"""Reads the headings that `applygate diff` prints, and holds them against what the operator then did."""

from typing import NamedTuple

from tests.support.promises import condition, entries
from tests.support.space import detail


class Heading(NamedTuple):
    word: str | None = None  # None if diff does not name the object
    reason: str | None = None  # of a refusal


class Live(NamedTuple):
    """What matters of a live object."""

    uid: str
    content: object
    owner: str | None  # the name of the set whose label it has
    annotations: dict
    health: str  # as a set's status words it


def read_headings(output):
    """For each set's name, the heading of each object that diff names."""
    sets, found, lines = {}, {}, output.splitlines()
    for line, below in zip(lines, [*lines[1:], ""], strict=True):
        if line.startswith("ManifestSet "):
            sets[line.split()[1].rstrip(":").rpartition("/")[2]], found = found, {}
        elif line[:1].islower():
            word, _, id_ = line.split()
            reason = below.strip().partition(":")[0] if word == "refused" else None
            found[id_.rpartition("/")[2]] = Heading(word, reason)
    return sets


class Outcome:
    """One set after a file was applied, beside the headings that diff had printed for it.

    `wanted` is the content that the file gives each of the set's objects, `elsewhere` names the objects of
    the file's other sets, and `before` and `after` are the live objects. All are by the object's name.
    """

    def __init__(self, body, headings, wanted, elsewhere, before, after):
        self._body, self._name = body, body["metadata"]["name"]
        self._headings, self._wanted, self._elsewhere = headings, wanted, elsewhere
        self._before, self._after = before, after
        self._entries = {id_.name: entry for id_, entry in entries(body).items()}

    def disagreements(self):
        """A sentence for each object that is not as predicted, or with which the set has not finished."""
        owned = {name for name, live in self._before.items() if live.owner == self._name}
        for name in sorted(self._wanted.keys() | self._headings.keys() | owned):
            heading = self._headings.get(name, Heading())
            agrees = self._listed_agrees if name in self._wanted else self._leaving_agrees
            if not agrees(name, heading):
                yield (
                    f"{self._name}: {name}: diff said {' '.join(filter(None, heading)) or 'nothing'}\n"
                    f"  before: {self._before.get(name)}\n  after:  {self._after.get(name)}\n"
                    f"  wanted: {self._wanted.get(name)}\n  status: {detail(self._body, name)}"
                )

    def _listed_agrees(self, name, heading):
        before, after, entry = self._before.get(name), self._after.get(name), self._entries[name]
        untouched = self._is_untouched(name)
        if self._must_wait(entry.order.wave) and untouched:
            return True
        if heading.word == "refused":
            # A refusal from before this file does not stall the set. Nor does Forbidden, for ten seconds.
            is_new = entry.stalls or (entry.reason == "Forbidden" and bool(entry.content_hash))
            return untouched and entry.reason == heading.reason and is_new
        if heading.word == "held":
            return untouched
        if entry.state != "Applied" or not self._has_seen(name):
            return False
        if heading.word is None:
            return untouched
        if after is None or (after.owner, after.content) != (self._name, self._wanted[name]):
            return False
        if before is None:
            return heading.word == "create"
        if after.uid == before.uid:
            return heading.word == "change" and after != before
        return heading.word in ("recreate", "rerun")

    def _leaving_agrees(self, name, heading):
        before, after = self._before.get(name), self._after.get(name)
        if before is None:
            return False
        if name in self._elsewhere:
            # What becomes of it is for the other set's heading to say.
            return heading.word in ("move", "release", "held")
        is_stuck = condition(self._body, "Ready")["reason"] == "PruneFailed"
        if heading.word in ("prune", "release", "refused") and self._must_wait() and after == before:
            return True
        match heading.word:
            case "prune" | "release" if is_stuck and after == before:
                # Objects are pruned in turn, so it may be behind one that diff says is refused.
                return any(each.word == "refused" for each in self._headings.values())
            case "prune":
                return after is None
            case "release":
                return after is not None and after[:3] == (before.uid, before.content, None)
            case "refused":
                return after == before and is_stuck
            case "held":
                return after == before
        return False

    def _is_untouched(self, name):
        """Whether this set left it alone. The set that it came from may have released it meanwhile."""
        before, after = self._before.get(name), self._after.get(name)
        if before and after and before.owner not in (None, self._name) and after.owner is None:
            return (after.uid, after.content) == (before.uid, before.content)
        return after == before

    def _must_wait(self, wave=float("inf")):
        """Whether an object before that wave is refused, held or unhealthy. Pruning follows all waves."""
        return any(
            entry.state != "Applied" or self._health(name) != "Current"
            for name, entry in self._entries.items()
            if not entry.leaving and entry.order.wave < wave
        )

    def _health(self, name):
        return (detail(self._body, name) or {}).get("health", {}).get("state")

    def _has_seen(self, name):
        """Whether the status has caught up with the live object."""
        if live := self._after.get(name):
            return self._health(name) == live.health
        # A Job that has ended keeps its health when it is removed.
        return self._health(name) == "NotFound" or self._entries[name].id.kind == "Job"
