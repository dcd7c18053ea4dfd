"""Tracks the health of one set's objects.

The shared cache is trusted only to say that an object is healthy. Any detail is read as the set's service
account, through the same probes that gates use, so that a tenant sees only what it may read.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from applygate.checks.evaluate import Verdict
from applygate.checks.health import Health, overrides, with_old_status
from applygate.kube.access import Account
from applygate.model import inventory, masking, objects, times
from applygate.model.inventory import Entry
from applygate.model.masking import Secrets
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.observe import autoscalers, runs
from applygate.observe.cache import Summary
from applygate.observe.objects import CachedObjects
from applygate.observe.volumes import PendingClaims
from applygate.plan import steps
from applygate.probes import kind_info
from applygate.probes.probe import Probe
from applygate.probes.question import ProbeSpec
from applygate.probes.tools import ProbeTools

_CURRENT = Health("Current")


class _Ending(NamedTuple):
    uid: str  # empty if it comes from the stored inventory
    outcome: inventory.Outcome | None


_NOT_ENDED = _Ending("", None)


class HealthTracker:
    """Keeps the health of an inventory's objects up to date. It never changes the inventory's entries."""

    def __init__(
        self,
        tools: ProbeTools,
        owner: str,
        objects: CachedObjects,
        wake: Callable[[], None],
        endings: Mapping[ObjectId, inventory.Outcome] | None = None,
    ) -> None:
        """`owner` is the value of the owner label. `endings` has the stored outcomes of Jobs and Pods."""
        self._tools = tools
        self._owner = owner
        self._objects = objects
        self._wake = wake
        self.health: dict[ObjectId, Health] = {}  # of each object that is applied, or exists with our label
        self.versions: dict[ObjectId, int] = {}  # the resourceVersion that each health was judged at
        self.endings = {id_: _Ending("", outcome) for id_, outcome in (endings or {}).items()}
        self.over: set[ObjectId] = set()  # Jobs and Pods that ran and were removed, and must not be recreated
        self.probes: dict[ObjectId, Probe] = {}  # for the objects that the cache cannot show to be healthy
        self._replies: dict[ObjectId, Json] = {}  # since the last refresh
        self.old_statuses: dict[ObjectId, float] = {}  # since when each status is older than its spec
        # For each applied object whose API version is no longer served: that version, and one that is.
        self.unserved: dict[ObjectId, tuple[str, str]] = {}
        self._resets: dict[ObjectId, int] = {}  # `KindCache.resets` when each object was last probed
        self._secrets = PlanSecrets()
        self._pending_claims = PendingClaims(tools.cluster, wake)

    @property
    def due(self) -> float | None:
        """When to refresh next, even if no object changes."""
        return times.earliest(
            self._pending_claims.due,
            *(probe.due for probe in self.probes.values()),
            *(self.health[id_].recheck_at for id_ in self.old_statuses),
        )

    def note_version(self, id_: ObjectId, summary: Summary) -> bool:
        """Take in a new version of an object. Returns True if a refresh is due even with an equal summary."""
        old_since = self._tools.status_ages.old_since(summary.fingerprint, self._tools.clock())
        return id_ in self.probes or old_since != self.old_statuses.get(id_)

    def note_reply(self, id_: ObjectId, summary: Summary, body: Json) -> None:
        """Keep an unhealthy object that the set's account was just sent, so that no read has to follow."""
        if not _is_plainly_current(summary.health):
            self._replies[id_] = body

    def note_ending(self, id_: ObjectId, summary: Summary) -> None:
        """Remember how a Job or Pod ended. With a TTL of zero, it may be gone by the next refresh."""
        if summary.finished:
            self.endings[id_] = _Ending(summary.uid, summary.finished)

    def forget_ending(self, id_: ObjectId) -> None:
        """Forget how a Job's last run ended, because its next run is about to be created."""
        self.endings.pop(id_, None)

    def ending(self, entry: Entry, uids: Mapping[ObjectId, str]) -> inventory.Outcome | None:
        """Return how this entry's current Job or Pod ended, if it has. An earlier run never counts."""
        uid, outcome = self.endings.get(entry.id, _NOT_ENDED)
        return outcome if entry.state == "Applied" and uids.get(entry.id, uid) == uid else None

    def close(self) -> None:
        self._pending_claims.close()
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
        """Judge the health of every entry again. `uids` has the UIDs that the last applies returned."""
        self.endings = {id_: ending for id_, ending in self.endings.items() if id_ in entries}
        self._secrets.follow(planned)
        found: dict[ObjectId, Health] = {}
        to_read: dict[ObjectId, Probe] = {}
        versions: dict[ObjectId, int] = {}
        over = set()
        resets = {}
        old_statuses = {}
        self.unserved = {}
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
                if since := self._tools.status_ages.old_since(summary.fingerprint, now, entry.old_status):
                    old_statuses[id_] = since
            if entry.state == "Applied" and (served := await self._objects.served_instead(entry)):
                self.unserved[id_] = entry.api_version, served
            kind = self._objects.kind_of(id_)
            if kind and id_ in self.probes and self._resets.get(id_) != kind.resets:
                self.probes.pop(id_).close()  # its resourceVersions cannot be compared with the new ones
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
                has_echo = bool(summary.fingerprint and summary.fingerprint.has_echo)
                found[id_] = with_old_status(summary.health, old_statuses.get(id_), now, has_echo)
            else:
                to_read[id_] = self._probe(account, entry, step, summary)
                resets[id_] = kind.resets if kind else 0

        self._replies = {}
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
        found |= autoscalers.before_their_targets(found, entries, planned)
        classes = {
            id_: probe.unbound_class
            for id_, probe in to_read.items()
            if probe.unbound_class and found[id_].state == "InProgress"
            if id_ in planned and not planned[id_].check
        }
        self.health = found | await self._pending_claims.judge(classes, entries, planned, now)
        self.over = over
        self.old_statuses = old_statuses
        self.versions = versions
        self._resets = resets

    def _is_latest(self, id_: ObjectId, summary: Summary) -> bool:
        """Return whether the cache has a newer version of the object than its probe has read."""
        probe = self.probes.get(id_)
        return probe is None or (not probe.watched and 0 < probe.version < summary.version)

    def _is_ahead_of_cache(self, id_: ObjectId, probe: Probe) -> bool:
        """Return whether a probe has read a newer version than the cache has, whose content is thus unknown.

        The last health then stands until the cache catches up, provided that it was judged on the cached
        content.
        """
        summary = self._objects.get(id_)
        if summary is None or probe.watched or probe.version <= summary.version or id_ not in self.versions:
            return False
        return id_ in self.health and summary.had_this_content_at(self.versions[id_])

    async def _read(
        self, probes: Mapping[ObjectId, Probe], planned: Mapping[ObjectId, steps.Step], now: float
    ) -> dict[ObjectId, Health]:
        """Refresh each probe, and close those whose objects the cache now shows to be healthy."""
        found: dict[ObjectId, Health] = {}

        async def read(id_: ObjectId, probe: Probe) -> None:
            step = planned.get(id_)
            secrets = self._secrets.of(id_)
            with masking.guarding(secrets):
                health = _health(await probe.refresh(now), probe, step, self._objects.get(id_))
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
        """Return whether the cache alone shows the object to be healthy."""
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
        if not summary.no_verdict:
            return True
        return not any(await kind_info.status_signs(self._tools.cluster.catalog, resource))

    def _probe(
        self, account: Account, entry: Entry, step: steps.Step | None, summary: Summary | None
    ) -> Probe:
        """Return the object's probe: a new one if the check has changed, due to read if the object has."""
        id_ = entry.id
        check = step.check if step else None
        _, api_version = self.unserved.get(id_, ("", entry.api_version))
        question = ProbeSpec(
            api_version=api_version,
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
            probe.touch(self._known_body(id_, summary, api_version))
        return probe

    def _known_body(self, id_: ObjectId, summary: Summary, api_version: str) -> Json | None:
        """Return the cached version of an object in full, if the account has been sent that version."""
        kind = self._objects.kind_of(id_)
        body = summary.body or self._replies.get(id_)
        if body is None or kind is None or kind.error or kind.scope.metadata_only:
            return None
        is_cached = body["apiVersion"] == api_version and objects.resource_version(body) == summary.version
        return body if is_cached else None


def _is_plainly_current(found: Health) -> bool:
    """Return whether a health is Current with no message. A message may hold what the tenant must not see."""
    return found.state == "Current" and not found.message


def _health(verdict: Verdict, probe: Probe, step: steps.Step | None, summary: Summary | None) -> Health:
    """Convert a probe's verdict into the object's health."""
    if verdict.reason == Reason.KIND_NOT_FOUND:
        return Health("NotFound", "it was applied, but its kind is no longer served")
    if verdict.reason == Reason.OBJECT_NOT_FOUND:
        return Health("NotFound", "it was applied, and has been deleted since")
    if verdict.reason in (Reason.FORBIDDEN, Reason.UNAVAILABLE):
        return Health("Unknown", verdict.message)
    if probe.health and not (step and step.check):
        # Without a plan, we cannot know which parts of the message came from a Secret.
        found = probe.health if step else replace(probe.health, message="")
    else:
        awaits_status = verdict.reason == Reason.FIELD_ABSENT and summary is not None and summary.no_verdict
        found = replace(overrides.as_health(verdict), awaits_status=awaits_status)
    state = "Failed" if probe.is_hopeless else found.state
    message = found.message + probe.cause
    return replace(found, state=state, message=message, recheck_at=None, broken_pod=probe.broken_pod)


class PlanSecrets:
    """The values to mask in health messages: the secrets of the plan, and of the previous one.

    Pods of the previous plan may still be running, and may quote its secrets.
    """

    def __init__(self) -> None:
        self._planned: Mapping[ObjectId, steps.Step] = {}
        # The steps that hold secrets: in this plan, and in the last plan whose secrets differed.
        self._now: dict[ObjectId, steps.Step] = {}
        self._before: dict[ObjectId, steps.Step] = {}
        self._shared = Secrets()  # the values of all their Secrets, which any workload may use
        self._by_object: dict[ObjectId, Secrets] = {}

    def follow(self, planned: Mapping[ObjectId, steps.Step]) -> None:
        """Switch to the current plan."""
        if planned is self._planned or not planned:
            return
        self._planned = planned
        self._by_object = {}
        now = {id_: step for id_, step in planned.items() if step.secret or b"Secret" in step.raw}
        if now != self._now:
            self._before = self._now
            self._now = now
            both = [*self._before.values(), *now.values()]
            self._shared = Secrets.among(lambda: map(_as_used, both))

    def of(self, id_: ObjectId) -> Secrets:
        """Return the values that a message about this object must not show."""
        if id_ not in self._by_object:
            secrets = self._shared
            for step in filter(None, (self._planned.get(id_), self._before.get(id_))):
                secrets |= Secrets.of(step.body, whole=step.secret)
            self._by_object[id_] = secrets
        return self._by_object[id_]


def _as_used(step: steps.Step) -> Json:
    """Return a step's object, treating a ConfigMap that came from a Secret source as a Secret."""
    return step.body | {"kind": "Secret"} if step.secret and step.id.kind == "ConfigMap" else step.body
