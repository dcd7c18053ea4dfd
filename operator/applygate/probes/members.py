"""The objects that a probe's target matches: as its last read found them, and as its watch tells of them.

A read gives the verdict. The watch tells what happened between two reads, so it is followed apart, in its own
order, however far a read has run ahead of it.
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
    """The objects that a check's target matches, each with its verdict. It keeps no bodies for long."""

    def __init__(self, count: Count = count_all, runs: Runs | None = None, key: Key = name_of) -> None:
        """`runs` remembers Jobs and Pods that were removed as they ended, if those are to count."""
        self._count = count
        self._runs = runs
        self._key = key
        self.was_unmet = False  # however briefly, or it may have been; the caller resets it
        self.seen_unmet = False  # the same, but only where an event showed it
        self.gap = False  # events were missed, and there has been no read since
        self._queued: list[_Event | None] = []  # events that have not been judged yet; None marks a gap
        self._read: dict[str, Member] = {}  # by name, as the last read found them
        self._read_version = 0  # the resourceVersion of that read
        self._heard: dict[str, Member] | None = None  # an earlier read, and every event since
        self._heard_version = 0  # the resourceVersion that `_heard` has reached

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """The verdict of each object that counts, by name, as of the last read."""
        return self._verdicts(self._read)

    @property
    def is_behind(self) -> bool:
        """Whether the last read showed a change that the watch has yet to tell of."""
        heard = self._heard or {}
        return any(member.version > self._heard_version for member in self._read.values()) or any(
            name not in self._read and not 0 < self._read_version < member.version
            for name, member in heard.items()
        )

    def note_gap(self) -> None:
        """Remember that events may have been missed. Those that follow say nothing of what happened then."""
        if not self._queued or self._queued[-1] is not None:
            self._queued.append(None)

    def give_up_on_watch(self) -> None:
        """Stop waiting for the events that lead up to the last read. They may have held a break."""
        self.was_unmet = True
        self._start_from_read()

    def clear(self) -> None:
        """Forget all verdicts and queued events."""
        self._read = {}
        self._heard = None
        self._queued = []
        self.gap = False

    def queue_event(self, body: Json, there: bool, deleted: bool = False) -> bool:
        """Keep a watch event for `judge_events`. `there` is False if the object is `deleted` or not selected.

        Returns False if the queue is full. The event is then lost, which is a gap.
        """
        if len(self._queued) >= _MOST_QUEUED:
            self.note_gap()
            return False
        name = self._key(body)
        version = objects.resource_version(body)
        self._queued.append(_Event(name, version, body if there else None, deleted))
        return True

    async def replace(self, bodies: Sequence[Json], version: int, after_gap: bool, judge: Judge) -> None:
        """Replace all verdicts with those on what a read found at resourceVersion `version`.

        If an object changed during a gap in the watch, the check may have been unmet: that sets `was_unmet`.
        """
        self._read = {self._key(body): Member.of(body, await judge(body)) for body in bodies}
        self._read_version = version
        if self._runs:
            self._runs.see_read(bodies, self._read, version)
        if self._heard is None or after_gap:
            changed = self._heard is not None and _versions(self._heard) != _versions(self._read)
            self.was_unmet = self.was_unmet or changed
            self.gap = False
            self._start_from_read()
            return
        for name, member in self._read.items():  # time alone can change a verdict
            if name in self._heard and self._heard[name].version == member.version:
                self._heard[name] = member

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
            overtaken = 0 < version <= self._read_version  # a read was quicker, but may have missed a break
            changed = changed or not (overtaken or _agree(member, self._read.get(name)))
            if self._heard is None or self.gap or 0 < version <= self._heard_version:
                continue
            self._heard_version = version
            before = self._heard.pop(name, None)
            if member:
                self._heard[name] = member
            matters = (met or not overtaken) and not self.seen_unmet and not _agree(member, before)
            if matters and (await total(self._verdicts(self._heard))).state != "Met":
                self.was_unmet = self.seen_unmet = True
        return changed or self.gap

    def _verdicts(self, members: Mapping[str, Member]) -> dict[str, Verdict]:
        return self._count(self._runs.with_removed(members) if self._runs else members)

    def _start_from_read(self) -> None:
        self._heard = dict(self._read)
        self._heard_version = max([self._read_version, *_versions(self._read).values()])


def _versions(members: Mapping[str, Member]) -> dict[str, int]:
    return {name: member.version for name, member in members.items()}


def _agree(one: Member | None, other: Member | None) -> bool:
    """Whether two versions of an object count alike. None is an object that is absent."""
    return (one and (one.verdict, one.pod)) == (other and (other.verdict, other.pod))
