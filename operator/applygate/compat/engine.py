"""Released parts of the set controller, whose shape has changed, in terms of today's engine."""

from collections.abc import Callable, Mapping, Sequence

from applygate.actions.actor import Actor
from applygate.actions.decide import Mode
from applygate.actions.performer import Performer
from applygate.engine import drift, ledger, removals
from applygate.engine.applies import Applies
from applygate.engine.contract import StuckRemoval
from applygate.engine.retries import Retries
from applygate.engine.tasks import Task, Tasks
from applygate.engine.timetable import Timetable
from applygate.kube.catalog import Catalog
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event
from applygate.observe.health import HealthTracker
from applygate.observe.kinds import AwaitedKinds
from applygate.observe.objects import CachedObjects
from applygate.plan import steps
from applygate.sets import inputs


class Ledger(ledger.Ledger):
    """Was `sets.ledger.Ledger`, which read `status.objects` itself."""

    def __init__(self, entries: list[Entry], details: list[Json]) -> None:
        super().__init__(entries, inputs.failures(details))


def suspects(
    planned: Mapping[ObjectId, steps.Step],
    entries: Mapping[ObjectId, Entry],
    sightings: CachedObjects,
    view: HealthTracker,
    owner: str,
) -> dict[ObjectId, steps.Step]:
    """Was `sets.drift.suspects`."""
    return drift.suspects(planned, entries, sightings, view.health, view.over, owner)


class Unserved(AwaitedKinds):
    """Was `sets.unserved.Unserved`."""

    def __init__(self, catalog: Catalog, holds: Retries, wake: Callable[[], None]) -> None:
        def on_change(ids: list[ObjectId]) -> None:
            for id_ in ids:
                holds.hurry(id_)
            wake()

        super().__init__(catalog, on_change)

    def follow(self, entries: Mapping[ObjectId, Entry]) -> None:
        self.wait_for(id_ for id_, entry in entries.items() if entry.reason == Reason.UNKNOWN_KIND)


class Dispatcher:
    """Was `sets.dispatch.Dispatcher`, which did the work of `Timetable`, `Applies` and `Removals`."""

    def __init__(
        self, ledger: ledger.Ledger, jobs: Tasks, sightings: CachedObjects, timed: Callable[[float], None]
    ) -> None:
        self._ledger, self._tasks, self._timed = ledger, jobs, timed
        self._timetable = Timetable(sightings, jobs.busy)
        self._applies = Applies(ledger, self._timetable, sightings)
        self._removals = removals.Removals(ledger, self._timetable, sightings)
        self.holds, self.stuck = self._timetable.retries, self._removals.refused
        self.events: list[Event] = []
        self.lost_status = False

    @property
    def drifts(self) -> drift.Drifts:
        return self._applies.drifts

    @property
    def again_at(self) -> float | None:
        return self._timetable.again_at

    def begin_attempt(self) -> None:
        self._tasks.abandon()
        self.holds.clear()
        self._applies.begin_attempt()
        self._removals.begin_attempt()

    def book(self, planned: Mapping[ObjectId, steps.Step], now: float) -> None:
        self._timetable.begin_step()
        finished = self._tasks.take()
        self.lost_status |= any(self._ledger.has_lost(task.id, outcome) for task, outcome in finished)
        self.events += self._applies.book(finished, planned, now) + self._removals.book(finished, now)

    def inspections(self, actor: Actor, suspects: Mapping[ObjectId, steps.Step], now: float) -> list[Task]:
        return self._applies.inspections(Performer(actor, self._timed), suspects, now)

    def preflight(self, actor: Actor, plan: steps.Plan, now: float) -> list[Task] | None:
        return self._applies.preflight(Performer(actor, self._timed), plan, now)

    def applies(
        self, actor: Actor, plan: steps.Plan, open_: Sequence[steps.Step], repair: bool, now: float
    ) -> list[Task]:
        return self._applies.applies(Performer(actor, self._timed), plan, open_, repair, now)

    def removals(
        self, actor: Actor, mode: Mode, final: bool, spared: set[ObjectId], now: float
    ) -> list[Task]:
        performer = Performer(actor, self._timed)
        return self._removals.tasks(performer, actor.owner, mode, final, spared.__contains__, now)

    def stuck_removals(self, now: float) -> dict[ObjectId, StuckRemoval]:
        return self._removals.stuck(now)

    def wake_at(self, moment: float | None, now: float) -> None:
        self._timetable.wake_at(moment, now)
