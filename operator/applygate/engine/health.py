"""Decides which health counts for a release, where that depends on more than the object.

Until a release has succeeded, someone may have changed an object: after `kubectl rollout undo`, a Deployment
is healthy with the Pods of the previous release, which must not start the next wave. An Ingress that replaces
another must have an address before the other is pruned. And an object that has passed needs no first status.
"""

from collections.abc import Mapping
from dataclasses import replace

from applygate.actions import outcomes, prune_hints
from applygate.checks.health import Health, is_custom, without_waiting
from applygate.engine import drift
from applygate.engine.ledger import Ledger
from applygate.engine.schedule import Schedule
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.observe.cache import Summary
from applygate.observe.observer import Observer
from applygate.plan import steps

_CATCH_UP_SECONDS = 0.1
_INGRESS = ("networking.k8s.io", "Ingress")
_UNCOMPARED = Health("InProgress", "it has changed, and is being compared with its manifest")
_WAY_OUT = "Its health does not count until it is as applied, or the change is in drift.ignore"
# The states that depend on an object's content. NotFound and Terminating hold for any content.
_VERDICTS = ("Current", "InProgress", "Failed")


def excused(
    observed: Mapping[ObjectId, Health], entries: Mapping[ObjectId, Entry], succeeded: bool
) -> dict[ObjectId, Health]:
    """Return the health of the objects that lack a status, and have passed without one before."""
    return {
        id_: without_waiting(health)
        for id_, health in observed.items()
        if health.awaits_status and _has_passed(entries[id_], succeeded)
    }


def _has_passed(entry: Entry, succeeded: bool) -> bool:
    if entry.state != "Applied" or not is_custom(entry.id.group_kind):
        return False
    return succeeded if entry.passed is None else entry.passed


class ReleaseHealth:
    """Combines the observer's health with the results of applies and drift checks."""

    def __init__(self, ledger: Ledger, observer: Observer, schedule: Schedule, owner: str) -> None:
        self._ledger = ledger
        self._observer = observer
        self._schedule = schedule
        self._owner = owner
        self.counted: Mapping[ObjectId, Health] = {}  # the health that counts, as of the last `update`
        self.withheld: dict[ObjectId, Health] = {}  # the entries of `counted` that replace an observed health

    def update(
        self,
        plan: steps.Plan,
        inspected: Mapping[ObjectId, outcomes.DriftResult],
        succeeded: bool,
        now: float,
    ) -> None:
        """Compute `counted` after the observer's refresh, and schedule a step if the refresh is behind."""
        observer = self._observer
        self._record_evidence(succeeded)
        self.withheld = self._without_address()
        if not succeeded:
            self.withheld |= self._with_other_content(plan, inspected)
        replaced = excused(observer.health, self._ledger.entries, succeeded) | self.withheld
        self.counted = {**observer.health, **replaced} if replaced else observer.health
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

    def _record_evidence(self, succeeded: bool) -> None:
        """Record in the ledger which old statuses are gone, and which custom resources have passed."""
        observer = self._observer
        for id_, health in observer.health.items():
            entry = self._ledger.entries[id_]
            if entry.old_status and id_ not in observer.old_statuses and observer.objects.get(id_):
                self._ledger.forget_old_status(id_)
            passes = not health.judged or (health.awaits_status and _has_passed(entry, succeeded))
            if passes and not entry.passed and entry.state == "Applied" and is_custom(id_.group_kind):
                self._ledger.record_passed(id_)

    def _without_address(self) -> dict[ObjectId, Health]:
        """Return the health of the new Ingresses that lack an address, if one to be pruned has an address."""
        observer = self._observer
        ingresses = [entry for id_, entry in self._ledger.entries.items() if id_.group_kind == _INGRESS]
        for entry in ingresses:
            live = observer.objects.get(entry.id)
            # An Ingress is judged only once it has an address.
            if entry.leaving and not entry.keep and live and live.health.judged and not live.deleting:
                waiting = Health("InProgress", f"waiting for an address, as it replaces {entry.id}")
                new = (each.id for each in ingresses if each.new and each.id in observer.health)
                return {id_: waiting for id_ in new if not observer.health[id_].judged}
        return {}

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
