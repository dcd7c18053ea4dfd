"""The health that counts for a plan: what is observed, except where that may not be of what we applied."""

from collections.abc import Mapping
from dataclasses import replace

from applygate.actions import in_the_way
from applygate.checks.health import Health
from applygate.engine import own_content
from applygate.engine.applies import Applies
from applygate.engine.contract import Policy
from applygate.engine.ledger import Ledger
from applygate.engine.timetable import Timetable
from applygate.model.objects import ObjectId
from applygate.observe.observer import Observer
from applygate.plan import steps

_CATCH_UP_SECONDS = 0.1


class CountedHealth:
    """Joins what the observer sees with what applies and inspections have shown."""

    def __init__(
        self, ledger: Ledger, observer: Observer, applies: Applies, timetable: Timetable, owner: str
    ) -> None:
        self._ledger = ledger
        self._observer = observer
        self._applies = applies
        self._timetable = timetable
        self._owner = owner
        self.counted: Mapping[ObjectId, Health] = {}  # as of the last `judge`
        self.withheld: dict[ObjectId, Health] = {}  # the part of that which is not what was observed

    def judge(self, plan: steps.Plan, policy: Policy, now: float) -> None:
        """Work the health out again, after a refresh. Asks for a step when time alone will change it."""
        observer = self._observer
        old_statuses = self._applies.old_statuses
        self.withheld = old_statuses.withheld(observer, now)
        if not policy.succeeded:
            inspected = self._applies.drifts.found
            self.withheld |= own_content.withheld(
                plan.steps, self._ledger.entries, observer, inspected, self._owner
            )
        self.counted = {**observer.health, **self.withheld} if self.withheld else observer.health
        self._timetable.wake_at(old_statuses.due, now)
        if any(map(observer.is_behind, self.withheld)):  # it changed during the refresh
            self._timetable.wake_at(now + _CATCH_UP_SECONDS, now)

    def explained(self) -> Mapping[ObjectId, Health]:
        """The health, with the leaving object named that has the quota which a workload waits for."""
        leaving = [entry for entry in self._ledger.entries.values() if entry.leaving]
        if not leaving:
            return self.counted
        return {
            id_: replace(each, message=each.message + in_the_way.quota_hint(id_, each.message, leaving))
            for id_, each in self.counted.items()
        }
