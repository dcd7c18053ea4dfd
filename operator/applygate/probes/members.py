"""Tracks the objects that a probe matches, both as last read and as its watch reports them.

The verdict comes from a read. The watch shows whether the check was unmet between two reads, so its events
are replayed separately and in order, even if a read is already ahead of them.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

from applygate.checks.evaluate import Verdict
from applygate.model import objects
from applygate.model.objects import Json
from applygate.probes.member import Key, Member, name_of
from applygate.probes.runs import Runs

_MOST_QUEUED = 1024
Judge = Callable[[Json], Awaitable[Verdict]]  # judges one object
Total = Callable[[Mapping[str, Verdict]], Awaitable[Verdict]]  # combines the verdicts of all objects
Count = Callable[[Mapping[str, Member]], dict[str, Verdict]]  # gives the verdicts of the objects that count


class _Event(NamedTuple):
    name: str
    version: int
    body: Json | None  # None if the object is gone, or no longer selected
    deleted: bool


def count_all(members: Mapping[str, Member]) -> dict[str, Verdict]:
    """Return the verdict of every object."""
    return {name: member.verdict for name, member in members.items()}


class Members:
    """The objects that a check matches, each with its verdict. Bodies are dropped once they are judged."""

    def __init__(self, count: Count = count_all, runs: Runs | None = None, key: Key = name_of) -> None:
        """`runs`, if given, makes Jobs and Pods count even after they have ended and been removed."""
        self._count = count
        self._runs = runs
        self._key = key
        # the check was or may have been unmet, however briefly; the caller resets this
        self.was_unmet = False
        self.seen_unmet = False  # like `was_unmet`, but only if an event proved it
        self.gap = False  # events were missed, and there has been no read since
        self._queued: list[_Event | None] = []  # events that have not been judged yet; None marks a gap
        self._read: dict[str, Member] = {}  # by name, as the last read found them
        self._read_version = 0  # the resourceVersion of that read
        # the state by the watch: an earlier read, plus later events
        self._watched: dict[str, Member] | None = None
        self._watched_version = 0  # the resourceVersion that `_watched` has reached

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """The verdict of each object that counts, by name, as of the last read."""
        return self._verdicts(self._read)

    @property
    def is_behind(self) -> bool:
        """Whether the last read showed a change that the watch has not reported yet."""
        watched = self._watched or {}
        return any(member.version > self._watched_version for member in self._read.values()) or any(
            name not in self._read and not 0 < self._read_version < member.version
            for name, member in watched.items()
        )

    def note_gap(self) -> None:
        """Record that the watch may have missed events at this point."""
        if not self._queued or self._queued[-1] is not None:
            self._queued.append(None)

    def give_up_on_watch(self) -> None:
        """Stop waiting for the events up to the last read, and assume that the check may have been unmet."""
        self.was_unmet = True
        self._start_from_read()

    def clear(self) -> None:
        """Forget all verdicts and queued events."""
        self._read = {}
        self._watched = None
        self._queued = []
        self.gap = False

    def queue_event(self, body: Json, there: bool, deleted: bool = False) -> bool:
        """Queue a watch event for `judge_events`.

        `there` is False if the object is `deleted` or not selected.

        Returns False if the queue is full. The event is then lost, which counts as a gap.
        """
        if len(self._queued) >= _MOST_QUEUED:
            self.note_gap()
            return False
        name = self._key(body)
        version = objects.resource_version(body)
        self._queued.append(_Event(name, version, body if there else None, deleted))
        return True

    async def replace(self, bodies: Sequence[Json], version: int, after_gap: bool, judge: Judge) -> None:
        """Judge the objects that a read found at resourceVersion `version`, and replace all verdicts.

        If an object changed during a gap in the watch, the check may have been unmet, so this sets
        `was_unmet`.
        """
        self._read = {self._key(body): Member.of(body, await judge(body)) for body in bodies}
        self._read_version = version
        if self._runs:
            self._runs.see_read(bodies, self._read, version)
        if self._watched is None or after_gap:
            changed = self._watched is not None and _versions(self._watched) != _versions(self._read)
            self.was_unmet = self.was_unmet or changed
            self.gap = False
            self._start_from_read()
            return
        for name, member in self._read.items():  # time alone can change a verdict
            if name in self._watched and self._watched[name].version == member.version:
                self._watched[name] = member

    async def judge_events(self, judge: Judge, total: Total, met: bool) -> bool:
        """Judge the queued events, and return whether they call for another read.

        An event that leaves the check unmet sets `was_unmet`. `met` is whether the last read found it met.
        """
        events = self._queued
        self._queued = []
        changed = False
        for event in events:
            if event is None:
                self.gap = True
                continue
            name, version, body, deleted = event
            member = Member.of(body, await judge(body)) if body else None
            if self._runs:
                changed = self._runs.see_event(name, body, member, deleted) or changed
            # a read has passed this event, but may have missed it
            overtaken = 0 < version <= self._read_version
            changed = changed or not (overtaken or _agree(member, self._read.get(name)))
            if self._watched is None or self.gap or 0 < version <= self._watched_version:
                continue
            self._watched_version = version
            before = self._watched.pop(name, None)
            if member:
                self._watched[name] = member
            matters = (met or not overtaken) and not self.seen_unmet and not _agree(member, before)
            if matters and (await total(self._verdicts(self._watched))).state != "Met":
                self.was_unmet = True
                self.seen_unmet = True
        return changed or self.gap

    def _verdicts(self, members: Mapping[str, Member]) -> dict[str, Verdict]:
        return self._count(self._runs.with_removed(members) if self._runs else members)

    def _start_from_read(self) -> None:
        self._watched = dict(self._read)
        self._watched_version = max([self._read_version, *_versions(self._read).values()])


def _versions(members: Mapping[str, Member]) -> dict[str, int]:
    return {name: member.version for name, member in members.items()}


def _agree(one: Member | None, other: Member | None) -> bool:
    """Return whether two versions of an object have the same effect on the check. None means absent."""
    return (one and (one.verdict, one.pod)) == (other and (other.verdict, other.pod))
