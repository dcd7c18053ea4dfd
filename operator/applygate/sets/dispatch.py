"""Chooses the jobs that are due, and books their outcomes."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence

from applygate.model import objects, text, times
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.model.results import Event
from applygate.sets import applying, drift, outcomes, preview, removing, steps
from applygate.sets.actor import Actor
from applygate.sets.holds import Holds
from applygate.sets.jobs import Job, Jobs
from applygate.sets.ledger import FORBIDDEN_SECONDS, Ledger
from applygate.sets.sightings import Sightings

# The API server hears of a new webhook through a watch of its own.
_WEBHOOK_SECONDS = 0.5


class Dispatcher:
    def __init__(
        self, ledger: Ledger, jobs: Jobs, sightings: Sightings, timed: Callable[[float], None]
    ) -> None:
        self._ledger, self._jobs, self._sightings, self._timed = ledger, jobs, sightings, timed
        self.holds = Holds()
        self.drifts = drift.Drifts()
        self.stuck: dict[ObjectId, tuple[outcomes.Stuck, float]] = {}
        self.events: list[Event] = []
        self.lost_status = False  # an object that we never applied turned out to have our label
        self.again_at: float | None = None
        self._cleared: set[ObjectId] = set()
        self._looked: set[ObjectId] = set()
        self._webhooks_live_at = 0.0

    def begin_attempt(self) -> None:
        self._jobs.abandon()
        for state in (self.holds, self._cleared, self._looked, self.stuck):
            state.clear()
        self.drifts = drift.Drifts()

    def book(self, planned: Mapping[ObjectId, steps.Step], now: float) -> None:
        self.again_at = None
        removed: dict[str, list[str]] = {}
        for job, outcome in self._jobs.take():
            id_, step = job.id, job.step
            if id_ not in self._ledger.entries:
                continue
            if step:
                self._book_step(step, outcome, id_ in planned and planned[id_].content == step.content, now)
            elif not self._ledger.entries[id_].leaving:
                continue  # it came back into the spec meanwhile
            elif isinstance(outcome, outcomes.Stuck):
                self.stuck[id_] = outcome, self.stuck.get(id_, (None, now))[1]
                self.holds.back_off(id_, self._sightings.get(id_), now)
            else:
                self.stuck.pop(id_, None)
                self.holds.lift(id_)
                if isinstance(outcome, outcomes.Gone):
                    self._ledger.drop(id_)
                elif isinstance(outcome, outcomes.Waiting) and outcome.message:
                    self.holds.wait(id_, outcome, now)
                if isinstance(outcome, outcomes.Gone | outcomes.Waiting) and outcome.event:
                    removed.setdefault(outcome.event[0], []).append(outcome.event[1])
        self.events += (
            Event(reason, text.some(each, 10), reason == "Orphaned") for reason, each in removed.items()
        )

    def _book_step(self, step: steps.Step, outcome: outcomes.Outcome, current: bool, now: float) -> None:
        id_, ledger = step.id, self._ledger
        if not isinstance(outcome, outcomes.Refused):
            self.holds.lift(id_)
        match outcome:
            case outcomes.Applied():
                self.lost_status |= outcome.found and not ledger.entries[id_].fields_hash
                ledger.record_applied(step, outcome, current)
                self.events += (Event("ServerWarning", f"{id_}: {each}") for each in outcome.warnings)
                if repaired := self.drifts.repaired(id_, now):
                    self.events.append(Event("DriftRepaired", f"{id_}: {repaired}"))
                if id_.group_kind in steps.WEBHOOK_KINDS:
                    self._webhooks_live_at = now + _WEBHOOK_SECONDS
            case outcomes.Refused():
                ledger.record_refused(step, outcome, current, now)
                if current:  # a Forbidden is tried once more just before it stalls
                    undecided = outcome.reason == "Forbidden" and not ledger.entries[id_].stalls
                    latest = ledger.stall_time(id_) if undecided else float("inf")
                    self.holds.back_off(id_, self._sightings.get(id_), now, latest)
            case outcomes.Waiting() if current:
                self.holds.wait(id_, outcome, now)
            case outcomes.Cleared() if current:
                self._cleared.add(id_)
                ledger.relent(id_)
            case outcomes.Inspected() if current:
                self.drifts.record(id_, outcome, now)
                if outcome.fields is not None:
                    ledger.record_fields(id_, outcome.fields)

    def inspections(self, actor: Actor, suspects: Mapping[ObjectId, steps.Step], now: float) -> list[Job]:
        jobs = []
        for id_, step in suspects.items():
            seen = self._sightings.get(id_)
            version = seen.version if seen else None
            if self._is_due(id_, self.drifts.inspect_at(id_, version), now):
                jobs.append(
                    Job(id_, step, functools.partial(drift.inspect, actor, step, version), urgent=True)
                )
        return jobs

    def preflight(self, actor: Actor, plan: steps.Plan, now: float) -> list[Job] | None:
        """None once every change has passed."""
        coming = {id_ for id_ in plan.steps if self._ledger.entries[id_].state != "Applied"}
        if coming <= self._cleared:
            return None

        async def check(step: steps.Step) -> outcomes.Outcome:
            found = await preview.preview(actor, step, coming)
            return found.refused if found.refused and found.action == "refused" else outcomes.Cleared()

        unchecked = (step for id_, step in plan.steps.items() if id_ in coming and id_ not in self._cleared)
        return [Job(s.id, s, functools.partial(check, s)) for s in unchecked if self._is_due(s.id, 0.0, now)]

    def applies(
        self, actor: Actor, plan: steps.Plan, open_: Sequence[steps.Step], repair: bool, now: float
    ) -> list[Job]:
        jobs = []
        for step in open_:
            id_, entry = step.id, self._ledger.entries[step.id]
            if entry.state == "Applied":
                at = self.drifts.repair_at(id_) if repair else None
            else:
                admitted = any(need.group_kind in steps.WEBHOOK_KINDS for need in step.needs)
                at = self._webhooks_live_at if admitted else 0.0
            if self._is_due(id_, at, now):
                jobs.append(
                    Job(id_, step, functools.partial(self._apply, actor, step, entry), id_ in plan.needed)
                )
        return jobs

    async def _apply(self, actor: Actor, step: steps.Step, entry: Entry) -> outcomes.Outcome:
        began, last = time.monotonic(), self._ledger.refusals.get(step.id)
        outcome = await applying.apply(
            actor, applying.Attempt(step, self._sightings.get(step.id), last, entry.redo)
        )
        self._timed(time.monotonic() - began)
        return outcome

    def removals(
        self, actor: Actor, mode: removing.Mode, final: bool, spared: set[ObjectId], now: float
    ) -> list[Job]:
        """In reverse order: a group starts when the one after it is gone."""
        leaving = [entry for entry in self._ledger.entries.values() if entry.leaving]
        if mode == "look":  # what was never applied, or has gone by other means, need not wait to be dropped
            leaving = [
                each for each in leaving if each.id not in self._looked and not self._is_ours(each.id, actor)
            ]
        elif mode == "delete":
            held = {each.id for each in leaving if (wait := self.holds.waiting(each.id)) and wait.braked}
            last = max((_place(each) for each in leaving if each.id not in held), default=None)
            leaving = [each for each in leaving if each.id in held or _place(each) == last]
        jobs = []
        for entry in (each for each in leaving if self._is_due(each.id, 0.0, now)):
            own_mode = "release" if mode == "delete" and entry.id in spared else mode
            run = functools.partial(removing.remove, actor, removing.Removal(entry, own_mode, final))
            jobs.append(Job(entry.id, None, run))
            if mode == "look":
                self._looked.add(entry.id)
        return jobs

    def stuck_removals(self, now: float) -> dict[ObjectId, tuple[str, bool]]:
        for stuck, since in self.stuck.values():
            self.wake_at(since + FORBIDDEN_SECONDS if stuck.lasting else None, now)
        return {
            id_: (stuck.message, stuck.lasting and now >= since + FORBIDDEN_SECONDS)
            for id_, (stuck, since) in self.stuck.items()
        }

    def wake_at(self, moment: float | None, now: float) -> None:
        if moment is not None and now < moment < float("inf"):
            self.again_at = times.earliest(self.again_at, moment)

    def _is_ours(self, id_: ObjectId, actor: Actor) -> bool:
        seen = self._sightings.get(id_)
        return seen is not None and seen.owner == actor.owner

    def _is_due(self, id_: ObjectId, at: float | None, now: float) -> bool:
        if at is None or id_ in self._jobs.busy:
            return False
        if id_ in self.holds:
            at = max(at, self.holds.until(id_, self._sightings.get(id_)))
        self.wake_at(at, now)
        return at <= now


def _place(entry: Entry) -> tuple[int, ...]:
    """A Namespace or CRD takes all it holds along, so it goes last whatever its wave."""
    holds_others = entry.id.group_kind in (objects.NAMESPACE, objects.CRD)
    return (not holds_others, *entry.order, steps.tier(entry.id))
