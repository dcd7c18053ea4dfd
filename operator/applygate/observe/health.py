"""The health of one owner's objects.

That an object is healthy is taken from the cache. Anything more telling is read as the owner's account,
through the same probes that gates use.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from applygate.checks.evaluate import Verdict
from applygate.checks.health import Health, overrides
from applygate.kube.access import Account
from applygate.model import inventory, masking, times
from applygate.model.inventory import Entry
from applygate.model.objects import CRD, ObjectId
from applygate.model.reasons import Reason
from applygate.observe import runs
from applygate.observe.cache import Summary
from applygate.observe.objects import CachedObjects
from applygate.observe.plan_secrets import PlanSecrets
from applygate.observe.volumes import FirstUse
from applygate.plan import steps
from applygate.probes import status_signs
from applygate.probes.probe import Probe
from applygate.probes.question import Question
from applygate.probes.tools import Tools

_AT_ONCE = 16
_FIRST_READ_SECONDS = 1.0
_NOT_READ = Health("InProgress", "not ready yet")
_CURRENT = Health("Current")


class _Ending(NamedTuple):
    uid: str  # empty if it comes from the stored inventory
    outcome: inventory.Outcome | None


_NOT_ENDED = _Ending("", None)


class HealthTracker:
    """Keeps the health of an inventory's objects up to date. It reads the entries, and cannot write them."""

    def __init__(
        self,
        tools: Tools,
        owner: str,
        objects: CachedObjects,
        wake: Callable[[], None],
        endings: Mapping[ObjectId, inventory.Outcome] | None = None,
    ) -> None:
        """`owner` is the value of the owner label, and `endings` says how Jobs and Pods had ended before."""
        self._tools = tools
        self._owner = owner
        self._objects = objects
        self._wake = wake
        self.health: dict[ObjectId, Health] = {}  # of what is applied, or live with our label
        self.versions: dict[ObjectId, int] = {}  # the resourceVersion that each health is of
        self.endings = {id_: _Ending("", outcome) for id_, outcome in (endings or {}).items()}
        self.over: set[ObjectId] = set()  # ran and is gone: not to be put back
        self.probes: dict[ObjectId, Probe] = {}  # for what the cache cannot show to be healthy
        self._unread: dict[ObjectId, float] = {}  # when to read each object whose first read waits
        self._secrets = PlanSecrets()
        self._first_use = FirstUse(tools.cluster, wake)

    @property
    def due(self) -> float | None:
        """When time alone may change a health."""
        reads = (*self._unread.values(), *(probe.due for probe in self.probes.values()))
        return times.earliest(self._first_use.due, *reads)

    def note_ending(self, id_: ObjectId, summary: Summary) -> None:
        """Remember how a Job or Pod ended. A TTL of zero leaves no time to wait for the next refresh."""
        if summary.finished:
            self.endings[id_] = _Ending(summary.uid, summary.finished)

    def forget_ending(self, id_: ObjectId) -> None:
        """Forget how a Job's last run ended, because its next run is about to be created."""
        self.endings.pop(id_, None)

    def ending(self, entry: Entry, uids: Mapping[ObjectId, str]) -> inventory.Outcome | None:
        """How the run that this entry stands for ended; never how an earlier one did."""
        uid, outcome = self.endings.get(entry.id, _NOT_ENDED)
        return outcome if entry.state == "Applied" and uids.get(entry.id, uid) == uid else None

    def close(self) -> None:
        self._first_use.close()
        while self.probes:
            self.probes.popitem()[1].close()

    async def refresh(
        self,
        account: Account,
        entries: Mapping[ObjectId, Entry],
        uids: Mapping[ObjectId, str],
        planned: Mapping[ObjectId, steps.Step],
        now: float,
    ) -> None:
        """Judge every entry again. `uids` are those of the objects that the last applies wrote."""
        self.endings = {id_: ending for id_, ending in self.endings.items() if id_ in entries}
        self._secrets.follow(planned)
        found: dict[ObjectId, Health] = {}
        to_read: dict[ObjectId, Probe] = {}
        versions: dict[ObjectId, int] = {}
        over = set()
        unread = {}
        for id_, entry in entries.items():
            summary = self._objects.get(id_)
            step = planned.get(id_)
            summary = summary if summary and summary.owner == self._owner else None
            if summary and entry.idle:
                self.note_ending(id_, summary)
            if not entry.is_planned or (summary is None and entry.state != "Applied"):
                continue
            if summary:
                self.note_ending(id_, summary)
                versions[id_] = summary.version
            kind = self._objects.kind_of(id_)
            is_new = id_ in uids or entry.state == "Pending"
            if summary is None and kind and not kind.synced and not entry.foreign:
                found[id_] = Health("Unknown", f"cannot watch its kind: {kind.error}")
            elif ended := runs.health_if_over(entry, step, summary, self.ending(entry, uids)):
                found[id_] = ended
                over.add(id_)
            elif step and step.skip_health:
                found[id_] = _CURRENT
            elif (
                summary
                and self._is_latest(id_, summary)
                and await self._cache_shows_health(id_, summary, step)
            ):
                found[id_] = summary.health
            elif is_new and (at := self._later_read(id_, summary, step, len(to_read), now)):
                found[id_] = _NOT_READ
                unread[id_] = at
            else:
                to_read[id_] = self._probe(account, entry, step, summary)

        for id_ in self.probes.keys() - to_read.keys():
            self.probes.pop(id_).close()
        found |= await self._read(to_read, planned, now)
        for id_, probe in to_read.items():
            versions[id_] = probe.version
            if self._is_ahead_of_cache(id_, probe):
                found[id_] = self.health[id_]
                versions[id_] = self.versions[id_]
        for id_ in found.keys() - over:
            if id_ in planned and planned[id_].must_succeed and not entries[id_].foreign:
                found[id_] = runs.health_of_hook(found[id_], self._objects.get(id_))
        classes = {
            id_: probe.unbound_class
            for id_, probe in to_read.items()
            if probe.unbound_class and found[id_].state == "InProgress"
            if id_ in planned and not planned[id_].check
        }
        self.health = found | await self._first_use.judge(classes, entries, planned, now)
        self.over = over
        self.versions = versions
        self._unread = unread

    def _is_latest(self, id_: ObjectId, summary: Summary) -> bool:
        """Whether the cache has a later version than any that was read."""
        probe = self.probes.get(id_)
        return probe is None or (not probe.watched and 0 < probe.version < summary.version)

    def _later_read(
        self, id_: ObjectId, summary: Summary | None, step: steps.Step | None, reads: int, now: float
    ) -> float | None:
        """When to first read an object that we are rolling out, if that can wait. `reads` are due already.

        Of one that the cache shows to be on its way, a read only adds why, and often it has arrived within a
        second. That is worth waiting for if there are many, or if it is a CRD, which may be huge.
        """
        is_on_its_way = summary and summary.health.state == "InProgress" and step and not step.check
        is_costly = reads >= _AT_ONCE or id_.group_kind == CRD or id_ in self._unread
        if id_ in self.probes or not (is_on_its_way and is_costly):
            return None
        at = self._unread.get(id_, now + _FIRST_READ_SECONDS)
        return at if now < at else None

    def _is_ahead_of_cache(self, id_: ObjectId, probe: Probe) -> bool:
        """Whether a read saw a version that only the cache's next event can tie to a content.

        The last health stands until then, if that is of the content which the cache has.
        """
        summary = self._objects.get(id_)
        if summary is None or probe.watched or probe.version <= summary.version or id_ not in self.versions:
            return False
        return id_ in self.health and summary.had_this_content_at(self.versions[id_])

    async def _read(
        self, probes: Mapping[ObjectId, Probe], planned: Mapping[ObjectId, steps.Step], now: float
    ) -> dict[ObjectId, Health]:
        """Ask each probe, and close those whose objects the cache can speak for from now on."""
        found: dict[ObjectId, Health] = {}
        limit = asyncio.Semaphore(_AT_ONCE)

        async def read(id_: ObjectId, probe: Probe) -> None:
            step = planned.get(id_)
            async with limit:
                secrets = self._secrets.of(id_)
                with masking.guarding(secrets):
                    health = _health(await probe.refresh(now), probe, step)
            found[id_] = replace(health, message=secrets.mask(health.message))
            settled = (
                _is_plainly_current(found[id_]) and not probe.watched and probe.question.check == "healthy"
            )
            if settled and await self._cache_shows_health(id_, self._objects.get(id_), step):
                self.probes.pop(id_).close()

        for error in await asyncio.gather(*(read(*item) for item in probes.items()), return_exceptions=True):
            if error:
                raise error
        return found

    async def _cache_shows_health(
        self, id_: ObjectId, summary: Summary | None, step: steps.Step | None
    ) -> bool:
        """Whether the cache alone shows the object to be healthy."""
        kind = self._objects.kind_of(id_)
        if (
            summary is None
            or not _is_plainly_current(summary.health)
            or kind is None
            or kind.error
            or (step and step.check)
        ):
            return False
        resource = kind.scope.resource
        if not summary.no_status or summary.health.judged:  # its kind is known to have none
            return True
        return not any(await status_signs.find(self._tools.cluster.catalog, resource))

    def _probe(
        self, account: Account, entry: Entry, step: steps.Step | None, summary: Summary | None
    ) -> Probe:
        """The object's probe, new if its question has changed, and due if the object has."""
        id_ = entry.id
        check = step.check if step else None
        question = Question(
            api_version=entry.api_version,
            kind=id_.kind,
            namespace=id_.namespace,
            name=id_.name,
            check=check.for_ if check else "healthy",
            fail_when=check.fail_when if check else None,
            masked=step is None or step.secret,
        )
        probe = self.probes.get(id_)
        own_watch = summary is None
        if probe is None or (probe.question, probe.account, probe.watched) != (question, account, own_watch):
            if probe:
                probe.close()
            probe = self.probes[id_] = Probe(self._tools, account, question, self._wake, watched=own_watch)
        if summary and not 0 < summary.version <= probe.version:
            probe.touch()
        return probe


def _is_plainly_current(found: Health) -> bool:
    """Whether a health is Current, and has nothing more to say, which an account may not be meant to see."""
    return found.state == "Current" and not found.message


def _health(verdict: Verdict, probe: Probe, step: steps.Step | None) -> Health:
    """A probe's verdict as an object's health."""
    if verdict.reason in (Reason.OBJECT_NOT_FOUND, Reason.KIND_NOT_FOUND):
        return Health("NotFound", "it was applied, and has been deleted since")
    if verdict.reason in (Reason.FORBIDDEN, Reason.UNAVAILABLE):
        return Health("Unknown", verdict.message)
    if probe.health and not (step and step.check):
        # With no plan there is no telling what in the message came from a Secret.
        found = probe.health if step else replace(probe.health, message="")
    else:
        found = overrides.as_health(verdict)
    return Health(found.state, found.message + probe.cause, judged=found.judged)
