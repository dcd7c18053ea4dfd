"""Remembers the verdicts of Jobs and Pods ("runs") that are removed as they end, before any read sees how.

A remembered verdict counts in place of the removed object. This applies only to a run that was seen
unfinished after the probe's first read, so a run from an earlier request never counts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from applygate.checks import health, status
from applygate.checks.evaluate import Verdict
from applygate.model import objects
from applygate.model.objects import Json, dig
from applygate.model.times import Clock
from applygate.probes.member import Key, Member, created_at, name_of

REMOVED = "(removed)"  # the `observed` value of a verdict that rests on a removed run
# If a run without a TTL is removed later than this, somebody has cleaned it up, and it stops counting.
AT_ONCE_SECONDS = 10.0
_MOST_KEPT = 4096


@dataclass(slots=True)
class _Ending:
    member: Member  # the last version that had ended and was not being deleted
    counts_until: float  # if the run is removed after this time, it is forgotten
    removed: bool = False


class Runs:
    """Tracks how the Jobs and Pods that one probe watches have ended."""

    def __init__(self, clock: Clock, key: Key = name_of) -> None:
        self._clock = clock
        self._key = key
        self._running: dict[str, str] = {}  # the UID of each run that has yet to end, by name
        self._endings: dict[str, _Ending] = {}  # by name
        self._awaited: set[str] = set()  # unfinished runs that the last read found deleted or terminating
        self._first_read_at: float | None = None
        self._old_version = 0  # events up to this resourceVersion predate the probe; 0 if unknown
        # a verdict from before a restart, on a run that was already removed
        self.recalled: Verdict | None = None

    @property
    def awaits_events(self) -> bool:
        """Whether a run has been removed, and the watch has not yet reported how it ended."""
        return not self._awaited.isdisjoint(self._running)

    @property
    def any_removed(self) -> bool:
        return any(ending.removed for ending in self._endings.values())

    def stop_awaiting(self) -> None:
        """Give up on the removed runs that the watch has not reported."""
        for name in self._awaited:
            self._running.pop(name, None)

    def forget(self) -> bool:
        """Forget how all runs ended, and return whether a removed run was still counting."""
        stood_in = self.any_removed or self.recalled is not None
        self._old_version = max(
            [self._old_version, *(each.member.version for each in self._endings.values())]
        )
        self._endings = {}
        self.recalled = None
        return stood_in

    def with_removed(self, members: Mapping[str, Member]) -> Mapping[str, Member]:
        """Return the existing objects together with the removed runs that still count."""
        removed = {
            name: ending.member._replace(verdict=_as_removed(ending.member.verdict))
            for name, ending in self._endings.items()
            if ending.removed and (name not in members or members[name].uid == ending.member.uid)
        }
        return {**members, **removed} if removed else members

    def see_read(self, bodies: Sequence[Json], members: Mapping[str, Member], version: int) -> None:
        """Record what a read found at resourceVersion `version`."""
        going = set()
        for body in bodies:
            name = self._key(body)
            if _is_deleting(body) and self._running.get(name) == members[name].uid:
                going.add(name)  # only the watch can tell whether it ended before its deletion began
            else:
                self._see(name, body, members[name], is_new=True)
        for name in self._endings.keys() - members.keys():
            self._remove(name)
        self._awaited = going | (self._running.keys() - members.keys())
        self._first_read_at = self._first_read_at or self._clock()
        self._old_version = self._old_version or version

    def see_event(self, name: str, body: Json | None, member: Member | None, deleted: bool) -> bool:
        """Record a watch event, and return whether a removed run of that name began or ceased to count.

        `body` is None if the object is `deleted`, or no longer selected.
        """
        before = name in self._endings and self._endings[name].removed
        if body and member:
            if self._first_read_at is None:
                is_new = False
            elif self._old_version:
                is_new = self._old_version < member.version
            else:  # a read that finds nothing has no resourceVersion, so compare times
                is_new = self._first_read_at <= created_at(body)
            self._see(name, body, member, is_new)
        else:
            self._running.pop(name, None)
            if deleted:
                self._remove(name)
            else:
                self._endings.pop(name, None)
        return before != (name in self._endings and self._endings[name].removed)

    def _see(self, name: str, body: Json, member: Member, is_new: bool) -> None:
        """Record one version of an object. Unless `is_new`, the version may predate the first read."""
        ending = self._endings.get(name)
        if ending and member.version <= ending.member.version:
            return
        if ending and ending.member.uid != member.uid:
            del self._endings[name]
            ending = None
        watched = self._running.get(name) == member.uid
        if _is_deleting(body):  # a Pod that is killed also gets a final phase, which is not its result
            if watched:
                del self._running[name]
            self._remove(name)
        elif not health.finished(body):
            if is_new and not watched and _runs_once(body):
                self._begin(name, member.uid)
        elif ending:
            ending.member = member
        elif watched:
            del self._running[name]
            has_ttl = dig(body, "spec", "ttlSecondsAfterFinished") is not None
            self._endings[name] = _Ending(
                member, float("inf") if has_ttl else self._clock() + AT_ONCE_SECONDS
            )
            if len(self._endings) > _MOST_KEPT:
                del self._endings[next(iter(self._endings))]

    def _begin(self, name: str, uid: str) -> None:
        """Record a new run, as the retry of all failed runs that are gone: nobody could delete those."""
        self._running[name] = uid
        if self._first_read_at is not None:
            self.recalled = None
            self._endings = {
                each: ending
                for each, ending in self._endings.items()
                if not ending.removed or ending.member.verdict.state == "Met"
            }

    def _remove(self, name: str) -> None:
        if (ending := self._endings.get(name)) and not ending.removed:
            ending.removed = True
            if self._clock() > ending.counts_until:
                del self._endings[name]


def _runs_once(body: Json) -> bool:
    return status.group_kind(body) == objects.JOB or dig(body, "spec", "restartPolicy") != "Always"


def _is_deleting(body: Json) -> bool:
    return bool(dig(body, "metadata", "deletionTimestamp"))


def _as_removed(verdict: Verdict) -> Verdict:
    return replace(verdict, message=f"{verdict.message}; it has since been removed", observed=REMOVED)
