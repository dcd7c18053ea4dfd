"""The verdict on each object that a probe has read, kept current by what its watch says."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

from applygate.checks.evaluate import Verdict
from applygate.model import objects
from applygate.model.objects import Json

_MOST_QUEUED = 1024
Judge = Callable[[Json], Awaitable[Verdict]]  # judges one object
Total = Callable[[Mapping[str, Verdict]], Awaitable[Verdict]]  # combines the verdicts of all objects


class _Event(NamedTuple):
    name: str
    version: int
    body: Json | None  # None if the object is gone, or no longer selected


class Members:
    """The objects that a check's target matches, each with its verdict. It keeps no bodies for long."""

    def __init__(self) -> None:
        self.verdicts: dict[str, Verdict] = {}  # by object name
        self.was_unmet = False  # however briefly, or it may have been; the caller resets it
        self.gap = False  # events may have been missed since the last read began
        self._queued: list[_Event] = []  # watch events that have not been judged yet
        self._first_read = self._last_read = 0  # the resourceVersions of those reads
        self._newest = 0  # the resourceVersion up to which no change has been missed
        self._before_gap: int | None = None  # `_newest` as it was when a gap began

    def note_gap(self) -> None:
        """Remember that events may have been missed. Those that follow say nothing of what happened then."""
        self.gap = True
        if self._before_gap is None:
            self._before_gap = self._newest

    def clear(self) -> None:
        """Forget all verdicts and queued events."""
        self.verdicts, self._queued = {}, []

    def queue_event(self, body: Json, there: bool) -> bool:
        """Keep a watch event for `judge_events`. `there` is False if the object is gone or not selected.

        Returns False if the queue is full, so that only a read can catch up.
        """
        if len(self._queued) >= _MOST_QUEUED:
            self.was_unmet = True
            return False
        version = objects.resource_version(body)
        self._newest = max(self._newest, version)
        self._queued.append(_Event(body["metadata"]["name"], version, body if there else None))
        return True

    async def replace(self, bodies: Sequence[Json], version: int, after_gap: bool, judge: Judge) -> None:
        """Replace all verdicts with those on what a read found at resourceVersion `version`.

        If an object changed during a gap in the watch, the check may have been unmet: that sets `was_unmet`.
        """
        newest = max(map(objects.resource_version, bodies), default=0)
        if after_gap:
            known = self._newest if self._before_gap is None else max(self._before_gap, self._first_read)
            self.was_unmet = self.was_unmet or 0 < known < newest
            self._before_gap = newest if self.gap else None  # another gap began during this read
        if after_gap or not self._newest:  # any other read may show a change whose event will never come
            self._newest = max(self._newest, newest)
        self._first_read, self._last_read = self._first_read or version, version
        self.verdicts = {body["metadata"]["name"]: await judge(body) for body in bodies}

    async def judge_events(self, judge: Judge, total: Total, met: bool) -> bool:
        """Judge the queued events, and return whether any changed a verdict since the last read.

        An event that leaves the check unmet sets `was_unmet`. `met` is whether the last read found it met.
        """
        events, self._queued, changed = self._queued, [], False
        for name, version, body in events:
            overtaken = 0 < version <= self._last_read  # a read was quicker, but may have missed a break
            if overtaken and (version <= self._first_read or not met):
                continue
            verdicts = dict(self.verdicts) if overtaken else self.verdicts
            before = verdicts.pop(name, None)
            if body is not None:
                verdicts[name] = await judge(body)
            if verdicts.get(name) != before:
                changed = changed or not overtaken
                self.was_unmet = self.was_unmet or (await total(verdicts)).state != "Met"
        return changed
