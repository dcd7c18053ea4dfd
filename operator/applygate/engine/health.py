"""Decides which health counts for a release: the observed health, unless it may describe other content.

There are two such cases. A status that names no generation may be older than the last apply. And until a
release has succeeded, someone may have changed an object: after `kubectl rollout undo`, a Deployment is
healthy with the Pods of the previous release, which must not start the next wave.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from applygate.actions import outcomes, prune_hints
from applygate.checks.health import Health
from applygate.engine import drift
from applygate.engine.ledger import Ledger
from applygate.engine.schedule import Schedule
from applygate.engine.tasks import Finished
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.observe.cache import Summary
from applygate.observe.observer import Observer
from applygate.plan import steps

# A controller that has nothing new to report writes nothing, so the wait for a new status must end.
_OLD_STATUS_SECONDS = 5.0
_CATCH_UP_SECONDS = 0.1
_OLD_STATUS = "its status is from before the last change, and names no generation"
_UNCOMPARED = Health("InProgress", "it has changed, and is being compared with its manifest")
_WAY_OUT = "Its health does not count until it is as applied, or the change is in drift.ignore"
# The states that depend on an object's content. NotFound and Terminating hold for any content.
_VERDICTS = ("Current", "InProgress", "Failed")


class _OldStatus(NamedTuple):
    status_hash: str  # empty after a restart, until the cache has the object
    until: float


class ReleaseHealth:
    """Combines the observer's health with the results of applies and drift checks."""

    def __init__(
        self, ledger: Ledger, observer: Observer, schedule: Schedule, owner: str, now: float
    ) -> None:
        self._ledger = ledger
        self._observer = observer
        self._schedule = schedule
        self._owner = owner
        # The ledger marks old statuses too, so that the wait begins again after a restart.
        self._old = {
            id_: _OldStatus("", now + _OLD_STATUS_SECONDS)
            for id_, entry in ledger.entries.items()
            if entry.old_status
        }
        self.counted: Mapping[ObjectId, Health] = {}  # the health that counts, as of the last `update`
        self.withheld: dict[ObjectId, Health] = {}  # the entries of `counted` that replace an observed health

    def record(self, finished: Finished, now: float) -> None:
        """Start waiting for a new status wherever an apply has changed a spec and left the old status."""
        for task, outcome in finished:
            if (
                isinstance(outcome, outcomes.Applied)
                and outcome.old_status
                and task.id in self._ledger.entries
            ):
                self._old[task.id] = _OldStatus(outcome.old_status, now + _OLD_STATUS_SECONDS)
                self._ledger.record_old_status(task.id, True)

    def update(
        self,
        plan: steps.Plan,
        inspected: Mapping[ObjectId, outcomes.DriftResult],
        succeeded: bool,
        now: float,
    ) -> None:
        """Compute `counted` after the observer's refresh, and schedule a step for when a wait ends."""
        observer = self._observer
        self.withheld = self._with_old_status(now)
        if not succeeded:
            self.withheld |= self._with_other_content(plan, inspected)
        self.counted = {**observer.health, **self.withheld} if self.withheld else observer.health
        self._schedule.wake_at(min((old.until for old in self._old.values()), default=None), now)
        if any(map(observer.is_behind, self.withheld)):  # an object changed during the refresh
            self._schedule.wake_at(now + _CATCH_UP_SECONDS, now)

    def explained(self) -> Mapping[ObjectId, Health]:
        """Return `counted`.

        Where a workload lacks quota, the message names the leaving object that uses it.
        """
        leaving = [entry for entry in self._ledger.entries.values() if entry.leaving]
        if not leaving:
            return self.counted
        return {
            id_: replace(each, message=each.message + prune_hints.quota_hint(id_, each.message, leaving))
            for id_, each in self.counted.items()
        }

    def _with_old_status(self, now: float) -> dict[ObjectId, Health]:
        """End the waits that are over, and return the health of the objects that still wait for a status."""
        observer = self._observer
        found = {}
        for id_, old in list(self._old.items()):
            live = observer.objects.get(id_)
            health = observer.health.get(id_)
            if live and not old.status_hash:
                old = old._replace(status_hash=live.status_hash)
                self._old[id_] = old
            has_new_status = (
                live and live.status_hash != old.status_hash and observer.version_judged(id_) >= live.version
            )
            if has_new_status or now >= old.until or id_ not in self._ledger.entries:
                del self._old[id_]
                self._ledger.record_old_status(id_, False)
            elif health and health.state in ("Current", "Failed"):
                found[id_] = Health("InProgress", _OLD_STATUS, old.until)
        return found

    def _with_other_content(
        self, plan: steps.Plan, inspected: Mapping[ObjectId, outcomes.DriftResult]
    ) -> dict[ObjectId, Health]:
        """Return the health of the applied objects that may have been changed since their apply."""
        observer = self._observer
        found = {}
        for id_, health in observer.health.items():
            entry = self._ledger.entries[id_]
            step = plan.steps.get(id_)
            live = observer.objects.get(id_)
            if step is None or entry.state != "Applied" or step.if_absent or entry.foreign:
                continue
            if id_ in observer.over or health.state not in _VERDICTS:
                continue
            if live is None and not observer.objects.is_watched(id_):
                continue
            instead = self._health_if_changed(entry, step, live, inspected.get(id_))
            if instead is None and live and not live.had_this_content_at(observer.version_judged(id_)):
                instead = _UNCOMPARED
            if instead and not (instead is _UNCOMPARED and health.state == "InProgress"):
                found[id_] = instead
        return found

    def _health_if_changed(
        self, entry: Entry, step: steps.Step, live: Summary | None, inspected: outcomes.DriftResult | None
    ) -> Health | None:
        """Return a health that says why the observed health does not count, or None if it counts."""
        added = live is not None and drift.has_new_additions(entry, live)
        if not added and not drift.is_suspect(entry, step, live, self._owner):
            return None
        if inspected is None or not drift.is_current(inspected, entry, live):
            return _UNCOMPARED
        changes = ", ".join(filter(None, (inspected.other_content, inspected.additions if added else None)))
        return Health("InProgress", f"{changes}. {_WAY_OUT}") if changes else None
