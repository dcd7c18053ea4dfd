"""One ManifestSet. A pass books outcomes, plans, observes, chooses jobs and reports.

The jobs start only once that report is stored, so the inventory always lists an object before it exists.
"""

import time
from collections.abc import Callable, Mapping

from applygate.kube import access, resources
from applygate.model import conditions, inventory, manifestset, names, objects, times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.results import Event, Request, Result
from applygate.sets import drift, owned, recovering, removing, reporting, schedule, status, steps
from applygate.sets.actor import Actor
from applygate.sets.dependencies import Dependencies
from applygate.sets.dispatch import Dispatcher
from applygate.sets.fleet import Fleet
from applygate.sets.intake import Intake, Obstacle
from applygate.sets.jobs import Job, Jobs
from applygate.sets.ledger import Ledger
from applygate.sets.sightings import Sightings
from applygate.sets.unserved import Unserved
from applygate.sets.view import View

# An object that moves between two sets leaves the first a moment before it enters the second.
_MOVE_SECONDS = 1.0
_LONGEST_MOVE_SECONDS = 30.0


class Set:
    def __init__(self, fleet: Fleet, body: Json, wake: Callable[[], None]) -> None:
        self._fleet, self._cluster, self._wake = fleet, fleet.tools.cluster, wake
        self.key = names.Key(*objects.identify(body)[2:])
        self._owner = names.owner_value(self.key)
        self._status: Json = body.get("status") or {}
        self._sightings = Sightings(self._cluster, fleet.owned, wake)
        self._view = View(fleet.tools, self._owner, self._sightings, wake)
        self._unreadable = ""
        try:
            stored = [inventory.decode(line) for line in self._status.get("inventory") or ()]
        except inventory.Unreadable as error:
            stored, self._unreadable = [], str(error)
        self._view.ended = {entry.id: ("", outcome) for entry, outcome in stored if outcome}
        self._ledger = Ledger([entry for entry, _ in stored], self._status.get("objects") or [])
        self._jobs = Jobs(fleet.slots, wake)
        self._dispatcher = Dispatcher(self._ledger, self._jobs, self._sightings, fleet.timed)
        # Our finalizer with no status: it was restored from a backup.
        finalized = names.FINALIZER in body["metadata"].get("finalizers", ())
        self._dispatcher.lost_status = finalized and "inventory" not in self._status
        self._intake = Intake(self._cluster, fleet.renders, self.key, wake)
        self._intake.history = self._status.get("history") or []
        self._dependencies = Dependencies(self._cluster, self.key, wake)
        self._unserved = Unserved(self._cluster.catalog, self._dispatcher.holds, wake)
        self._changed_at = time.time()
        self._replanned = False
        self.update(body)
        if not self._unreadable:
            fleet.owned.listeners[self._owner] = self._notice
            fleet.peers.local[self._owner] = self

    @property
    def account(self) -> access.Account:
        return access.for_set(self._cluster.client, self.key.namespace, self._spec.service_account_name)

    @property
    def entries(self) -> Mapping[ObjectId, Entry]:
        return self._ledger.entries

    @property
    def is_planned(self) -> bool:
        return self._request.deleting or (self._intake.taken == self._request and not self._replanned)

    def retry(self, id_: ObjectId) -> None:
        self._dispatcher.holds.hurry(id_)
        self._wake()

    def update(self, body: Json) -> None:
        self._request = Request.of(body)
        self._spec = manifestset.Spec.model_validate(body["spec"])
        self._jobs.abandon()

    def close(self) -> None:
        if self._fleet.peers.local.get(self._owner) is self:
            del self._fleet.peers.local[self._owner], self._fleet.owned.listeners[self._owner]
        for part in (
            self._jobs,
            self._view,
            self._sightings,
            self._intake,
            self._dependencies,
            self._unserved,
        ):
            part.close()

    async def reconcile(self) -> Result:
        spec, request, now = self._spec, self._request, time.time()
        if self._unreadable:
            self._status = reporting.unreadable(self._unreadable, request, self._status, now)
            return Result(self._status)
        actor = Actor(
            self._cluster, self._fleet.peers, self.key, self.account, spec.adopt, self._sightings.put
        )
        suspended = _suspension(spec, request)
        if request.deleting and (suspended is not None or await self._is_uninstall()):
            return Result(None, finalized=True)
        self._dispatcher.book(self._planned, now)
        new_release = await self._plan(spec, request, actor, now)
        fresh = new_release or request.is_new(self._status)
        await self._sightings.follow(actor.account, self.entries)
        await self._view.refresh(actor.account, self.entries, self._ledger.uids, self._planned, now)

        obstacle, wave, jobs = None if request.deleting else self._intake.obstacle, None, list[Job]()
        if request.deleting:
            if not self.entries and not self._jobs.busy:
                return Result(None, events=self._take_events(), finalized=True)
            jobs = self._removals(
                actor, "delete" if spec.deletion_policy == "Delete" else "release", True, now
            )
        elif request.asks_again(self._status) or (new_release and obstacle is None):
            self._start_over(request.asks_again(self._status))
        if obstacle is None and self._intake.plan:
            obstacle, wave, jobs = await self._advance(spec, actor, self._intake.plan, suspended, fresh, now)
        self._unserved.follow(self.entries)

        deadline = self._report(spec, request, obstacle, wave, fresh, now)
        timers = self._dispatcher.again_at, self._view.due, self._intake.again_at, self._dependencies.again_at

        def start() -> None:
            if request is self._request:
                self._jobs.launch(jobs)

        return Result(self._status, times.earliest(deadline, *timers), self._take_events(), start)

    @property
    def _planned(self) -> Mapping[ObjectId, steps.Step]:
        return self._intake.plan.steps if self._intake.plan else {}

    async def _plan(self, spec: manifestset.Spec, request: Request, actor: Actor, now: float) -> bool:
        """Bring the ledger in line with the spec. Says whether this is a release that status has not seen."""
        intake, dispatcher = self._intake, self._dispatcher
        if request.deleting:
            self._replanned = self._replanned or intake.taken != request
            intake.close()
            intake.plan, intake.taken, intake.again_at = None, request, None
            self._dependencies.close()
        elif await intake.refresh(spec, request, actor.account, self.entries, now):
            self._replanned = True
        new_release = _release(intake.history) != _release(self._status.get("history"))
        if self._replanned:
            self._replanned, self._changed_at = False, now
            dispatcher.begin_attempt()
            if new_release or request.is_new(self._status):
                self._ledger.begin_attempt(now)
            if request.deleting or intake.obstacle is None:
                self._ledger.align(self._planned)
            if intake.plan and intake.obstacle is None and (new_release or request.is_new(self._status)):
                dispatcher.events += (Event("ManifestWarning", warning) for warning in intake.plan.warnings)
        if dispatcher.lost_status:
            for entry in await recovering.search(actor):
                self._ledger.recover(entry)
            dispatcher.lost_status = False
        return new_release

    def _start_over(self, rerun_failed: bool) -> None:
        """A release or a request puts back what has drifted, whatever the mode. A request reruns failures."""
        for id_ in self._suspects():
            self._ledger.again(id_)
        for id_, health in self._view.health.items() if rerun_failed else ():
            runs = id_.group_kind in (objects.JOB, objects.POD) and self.entries[id_].state == "Applied"
            if runs and health.state == "Failed" and not self.entries[id_].foreign:
                seen = self._sightings.get(id_)
                self._ledger.again(id_, redo=names.short_hash(seen.uid.encode()) if seen else "")

    async def _advance(
        self,
        spec: manifestset.Spec,
        actor: Actor,
        plan: steps.Plan,
        suspended: str | None,
        fresh: bool,
        now: float,
    ) -> tuple[Obstacle | None, tuple[int, int] | None, list[Job]]:
        dispatcher = self._dispatcher
        turns = schedule.turns(plan.steps, self.entries, self._view.health)
        self._ledger.record_skipped(turns.skipped)
        suspects = self._suspects() if spec.drift.mode != "Ignore" else {}
        # A repair that shows in the watch before it is booked must still be counted as one.
        dispatcher.drifts.keep(suspects.keys() | self._jobs.busy, now)
        jobs = dispatcher.inspections(actor, suspects, now)

        # A release that has been Ready does not fall with what it depended on; it only cannot be written.
        waiting = fresh or conditions.find(self._status, "Ready").get("reason") == "DependencyNotReady"
        proven = not waiting and self._intake.history[0]["outcome"] == "Succeeded"
        repairs = spec.drift.mode == "Repair" and bool(dispatcher.drifts.found)
        unapplied = any(entry.state != "Applied" for entry in self.entries.values())
        obstacle = None
        if spec.depends_on and (unapplied or repairs or not proven):
            obstacle = await self._dependencies.obstacle(spec, actor.account, now)
        else:
            self._dependencies.close()
        if obstacle or suspended is not None:
            return obstacle, turns.wave, jobs

        checks = dispatcher.preflight(actor, plan, now) if spec.preflight else None
        inspected = {job.id for job in jobs}
        open_ = [step for step in turns.open if step.id not in inspected]
        jobs += dispatcher.applies(actor, plan, open_, repairs, now) if checks is None else checks
        mode: removing.Mode = "look" if turns.wave else "delete" if spec.prune else "release"
        return None, turns.wave, jobs + self._removals(actor, mode, False, now)

    def _suspects(self) -> dict[ObjectId, steps.Step]:
        return drift.suspects(self._planned, self.entries, self._sightings, self._view, self._owner)

    def _removals(self, actor: Actor, mode: removing.Mode, final: bool, now: float) -> list[Job]:
        if not any(entry.leaving for entry in self.entries.values()):
            return []
        if mode == "delete":
            waited = now - self._changed_at
            unplanned = not all(peer.is_planned for peer in self._fleet.peers.local.values())
            if (not final and waited < _MOVE_SECONDS) or (unplanned and waited < _LONGEST_MOVE_SECONDS):
                self._dispatcher.wake_at(max(self._changed_at + _MOVE_SECONDS * (not final), now + 0.1), now)
                mode = "look"
        # Deleting these would take along objects that are still in the spec.
        spared = {ObjectId(*objects.NAMESPACE, "", id_.namespace) for id_ in self._planned}
        feeds = filter(None, map(self._sightings.feed, self._planned))
        spared |= {ObjectId(*objects.CRD, "", feed.scope.resource.full_name) for feed in set(feeds)}
        return self._dispatcher.removals(actor, mode, final, spared, now)

    def _report(
        self,
        spec: manifestset.Spec,
        request: Request,
        obstacle: Obstacle | None,
        wave: tuple[int, int] | None,
        fresh: bool,
        now: float,
    ) -> float | None:
        ledger, dispatcher = self._ledger, self._dispatcher
        sightings = ((id_, self._sightings.get(id_)) for id_ in self._view.health)
        facts = status.Facts(
            entries=ledger.entries,
            refusals=ledger.refusals,
            since=ledger.since,
            causes=ledger.causes,
            health=self._view.health,
            drifts=dispatcher.drifts.messages(),
            waits=dispatcher.holds.waits(),
            stuck=dispatcher.stuck_removals(now),
            brakes={id_: seen.brake[:200] for id_, seen in sightings if seen and seen.brake is not None},
            obstacle=obstacle,
            suspended=_suspension(spec, request),
            deleting=request.deleting,
        )
        lines = [
            inventory.encode(entry, self._view.outcome(entry, ledger.uids)) for entry in self.entries.values()
        ]
        round_ = reporting.Round(spec, request, self._intake.history, lines, wave, fresh, now)
        self._status, deadline = reporting.build(facts, round_, self._status)
        self._intake.history = self._status["history"]
        return deadline

    def _take_events(self) -> list[Event]:
        events, self._dispatcher.events = self._dispatcher.events, []
        return events

    async def _is_uninstall(self) -> bool:
        crd = await self._cluster.own.get(resources.CRDS, "", resources.SETS.full_name, brief=True)
        return crd is None or "deletionTimestamp" in crd["metadata"]

    def _notice(self, id_: ObjectId, seen: owned.Seen, changed: bool) -> None:
        if id_ not in self.entries:
            return
        self._view.note(id_, seen)
        followed = (
            id_ in self._view.probes or id_ in self._dispatcher.holds or id_ in self._dispatcher.drifts.found
        )
        if id_ not in self._jobs.busy and (changed or followed):
            self._wake()


def _suspension(spec: manifestset.Spec, request: Request) -> str | None:
    if request.suspension is not None:
        return f"suspended by the annotation {names.SUSPEND}: {request.suspension[:500]}"
    return "suspended by spec.suspend" if spec.suspend else None


def _release(history: list[Json] | None) -> tuple[object, ...]:
    return (history[0]["number"], history[0].get("digest")) if history else ()
