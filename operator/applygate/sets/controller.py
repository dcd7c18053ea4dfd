"""One ManifestSet. A pass refreshes its plan, has the engine take a step, and reports what that found."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from applygate.actions.actor import Actor
from applygate.claims import survey
from applygate.engine.contract import Policy, Progress, Stored, read_stored
from applygate.engine.engine import Engine
from applygate.kube import access
from applygate.model import conditions, inventory, manifestset, names, objects, times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event, Obstacle, Request, Result, is_restored
from applygate.plan import releases, steps
from applygate.sets import cascade, inputs, status, takeover
from applygate.sets.deletion import Deleted, Deletion
from applygate.sets.dependencies import Dependencies
from applygate.sets.forbidden import ForbiddenRetries
from applygate.sets.old_parts import OldParts
from applygate.sets.planner import Planner
from applygate.sets.rollback import report
from applygate.sets.rollback.course import Course, Navigator, Situation
from applygate.sets.rollback.keeper import Keeper
from applygate.sets.shared import Shared


class SetController:
    """The runtime's `Controller` for a set, and that set as a `Peer` of the others."""

    def __init__(self, shared: Shared, body: Json, wake: Callable[[], None]) -> None:
        self._shared = shared
        self._cluster = shared.tools.cluster
        self._clock = shared.tools.clock
        self.key = names.Key(*objects.identify(body)[2:])
        self._request, self._spec = inputs.read(body)
        self._status: Json = body.get("status") or {}  # the last one that was reported
        self._orphaning = cascade.Orphaning(body)
        self._unreadable = ""  # what is wrong with the stored inventory
        try:
            stored = read_stored(body)
        except inventory.Unreadable as error:
            stored = Stored()
            self._unreadable = str(error)
        self._engine = Engine(shared.target(self.account), self.key, shared.claims, self._clock, stored, wake)
        self._dependencies = Dependencies(self._cluster, self.key, wake, shared.awaited)
        store = shared.store
        self._rush = store.rush
        rules = shared.tools.health_rules
        self._planner = Planner(self._cluster, shared.renders, self.key, wake, rules, store.namespace)
        self._forbidden = ForbiddenRetries(
            shared.rights, self.key.namespace, self._engine, self._planner, self._dependencies, self._clock
        )
        if shared.dependants:
            shared.dependants.note(body)
        self._deletion = Deletion(store, self.key, self._request.uid, self._status)
        self._old_parts = OldParts(self._cluster, self.key, self._status, self._clock, wake)
        self._keeper = Keeper(store, self.key, self._status.get("history") or (), wake)
        self._navigator = Navigator(store, self._keeper, self.key, shared.tools.health_rules, wake)
        if stored.lost:  # its archives may not have come back with it
            self._keeper.doubt()
        self._takeover = takeover.Takeover(self._cluster, self.key, self._status)
        self._claimed: steps.Plan | None = None  # the plan that the other sets know of
        self._events: list[Event] = []  # since the last pass that returned
        self._is_taking_in = False  # the planner may have a plan that the engine has not
        self._awaits_sources_until = math.inf  # other sets wait that long for what its sources may list
        self._unplanned: survey.Unplanned | None = None  # kept, as making it copies the spec
        if not self._unreadable:
            shared.claims.add(self, self.entries)

    @property
    def account(self) -> access.Account:
        return access.for_set(self._cluster.client, self.key.namespace, self._spec.service_account_name)

    @property
    def entries(self) -> Mapping[ObjectId, Entry]:
        return self._engine.entries

    @property
    def is_planned(self) -> bool:
        is_current = self._planner.planned_for == self._request and not self._planner.is_outdated
        return self._request.deleting or (is_current and not self._is_taking_in)

    @property
    def unplanned(self) -> survey.Unplanned | None:
        if self._request.deleting or (self.is_planned and self._clock() >= self._awaits_sources_until):
            self._unplanned = None
        elif self._unplanned is None:
            spec = self._spec.model_dump(by_alias=True, exclude_none=True)
            self._unplanned = survey.Unplanned.of(self._cluster.client, self.key, spec)
        return self._unplanned

    def has_seen(self, uid: str, generation: int) -> bool:
        return uid == self._request.uid and generation <= self._request.generation

    def retry(self, id_: ObjectId) -> None:
        self._engine.hurry(id_)

    def update(self, body: Json) -> None:
        self._request, self._spec = inputs.read(body)
        self._orphaning.update(body)
        self._unplanned = None
        self._awaits_sources_until = math.inf
        self._engine.retarget(self._shared.target(self.account))
        if self._shared.dependants:
            self._shared.dependants.note(body)

    def close(self) -> None:
        self._shared.claims.remove(self)
        if self._shared.dependants:
            self._shared.dependants.forget(self._request.uid)
        self._forbidden.close()
        for part in (self._engine, self._planner, self._dependencies, self._keeper, self._old_parts):
            part.close()

    async def reconcile(self) -> Result:
        """One pass. The engine's tasks start only once the status that it returns is stored."""
        spec = self._spec
        request = self._request
        last = self._status
        if self._unreadable:
            self._status = status.unreadable(self._unreadable, request, last, self._clock())
            return Result(self._status)
        suspended = inputs.suspension(spec, request) is not None
        if request.deleting and (suspended or await cascade.is_uninstall(self._cluster.own)):
            await self._keeper.discard()
            return Result(None, finalized=True)
        if is_restored(request.uid, last) and conditions.holds(last, "Ready"):
            # Planning and the search for objects may be slow or fail, and Ready must not stand meanwhile.
            self._status = status.restored(request, last, self._clock())
            return Result(self._status, again_at=self._clock())
        if request.deleting and spec.deletion_policy == "Delete":
            self._events += await self._orphaning.look_back(self._cluster.own, self.key, request.uid)
        if not request.deleting and not await self._has_taken_over():
            self._status = status.not_begun(self._takeover.waits_for, request, last, self._clock())
            return Result(self._status, again_at=self._clock() + takeover.POLL_SECONDS)

        situation = await self._situation(spec, request)
        course = await self._navigator.choose(situation)
        progress, policy = await self._step(situation, course)
        if policy.fresh:
            self._rush.note_release()
        self._forbidden.update(self.account, progress.facts)
        events = [*self._events, *course.events, *progress.events, *self._keeper.take_events()]
        self._events = []
        events += self._deletion.advance(progress, spec.timeout, self._clock())
        if request.deleting and not self.entries and progress.idle and self._deletion.is_last_stage:
            if policy.prune:
                await self._old_parts.discard(spec, self.account)
            await self._keeper.discard()
            return Result(None, events=events, finalized=True)

        if self._deletion.failure:
            progress = replace(progress, facts=replace(progress.facts, obstacle=self._deletion.failure))
        deadline = self._report(situation, course, policy, progress)
        parts = self._planner.again_at, self._dependencies.again_at, self._navigator.again_at(self._clock())
        return Result(
            self._status,
            times.earliest(deadline, progress.again_at, self._deletion.again_at, *parts),
            events,
            functools.partial(self._start, situation, progress),
        )

    async def _has_taken_over(self) -> bool:
        """Take over from `applygate apply --set`, if that came before this set. False while it is at work."""
        if self._takeover.is_due:
            if (entries := await self._takeover.entries(self._clock())) is None:
                return False
            self._engine.inherit(entries)
            self._shared.claims.update(self, self.entries)
        await self._takeover.tidy(self.account)
        return True

    async def _situation(self, spec: manifestset.Spec, request: Request) -> Situation:
        """What the spec asks for now, with that release at the head of the history."""
        history = self._status.get("history") or []
        now = self._clock()
        if request.deleting:
            self._planner.close()
            of_spec = functools.partial(self._planner.delete_hooks, spec, request, self.account, history)
            actor = Actor(self._cluster, self._shared.claims, self.key, self.account)
            deleted = Deleted(actor, spec, request, self._status, self.entries, of_spec)
            plan = await self._deletion.plan(deleted, bool(self._orphaning.found), now)
            if self._deletion.must_orphan:
                self._orphaning.found = True
            return Situation(spec, request, self._status, history, plan, self.entries, now)
        installed = self._status.get("installed")
        self._is_taking_in = True
        built = await self._planner.refresh(
            spec, request, self.account, self.entries, history, now, installed
        )
        history = releases.begin(history, spec.revision, built.digest, now, spec.keep_releases)
        history = releases.with_event(history, built.event)
        if built.delete_hooks:
            history = releases.with_head(
                history, {"hasDeleteHooks": bool(built.delete_hooks.manifests) or None}
            )
        history = releases.with_change_cause(history, request.change_cause)
        history = self._keeper.recorded(history, spec.keep_releases)
        return Situation(spec, request, self._status, history, built.plan, self.entries, now)

    async def _step(self, at: Situation, course: Course) -> tuple[Progress, Policy]:
        """Have the engine take one step on this course."""
        spec = at.spec
        request = at.request
        last = at.last
        # Nothing is awaited from here until the engine has the plan, so other sets see both at once.
        if isinstance(course.plan, steps.Plan) and course.plan is not self._claimed and not request.deleting:
            self._claimed = course.plan
            self._shared.claims.update(self, course.plan.steps)
        self._is_taking_in = False
        lacks_sources = isinstance(at.plan, Obstacle) and at.plan.reason == Reason.SOURCE_NOT_READY
        patience = self._clock() + survey.SOURCE_SECONDS if lacks_sources else 0.0
        self._awaits_sources_until = min(self._awaits_sources_until, patience)
        has_plan = isinstance(at.plan, steps.Plan)
        orphaning = bool(self._orphaning.found)
        policy = course.policy(inputs.policy(spec, request, last, course.history, has_plan, orphaning))
        # A release that has been Ready does not fall with what it depended on; only what is pending waits.
        waiting = policy.fresh or conditions.find(last, "Ready").get("reason") == Reason.DEPENDENCY_NOT_READY
        proven = policy.succeeded and not waiting

        async def permit(has_writes: bool) -> Obstacle | None:
            if (
                spec.depends_on
                and course.follows_spec
                and not request.deleting
                and (has_writes or not proven)
            ):
                return await self._dependencies.obstacle(spec, self.account, self._clock())
            self._dependencies.close()
            return course.obstacle

        return await self._engine.step(course.plan, policy, permit), policy

    def _report(self, at: Situation, course: Course, policy: Policy, progress: Progress) -> float | None:
        """Build the next status, and see to what follows from it. Returns when its timeout will change it."""
        history = course.history
        if progress.wrote and course.follows_spec and not (policy.succeeded or at.request.deleting):
            history = releases.with_head(history, {"wrote": True})
        pass_ = status.Pass(
            spec=at.spec,
            request=at.request,
            history=history,
            inventory=progress.inventory,
            wave=progress.wave,
            fresh=policy.fresh,
            now=self._clock(),
            orphaning=self._orphaning.found,
            rollback=course.rollback,
            rollback_error=course.refusal,
            more=self._deletion.status | self._old_parts.follow(at.spec, history, at.last),
        )
        self._status, deadline = status.build(progress.facts, pass_, at.last)
        timed_out = deadline is None and "waitingSince" in self._status
        if why_not := self._navigator.consider(at, self._status, progress, timed_out):
            self._status = report.with_note(self._status, why_not)
        if isinstance(at.plan, steps.Plan) and at.spec.keep_releases and not at.request.deleting:
            self._offer(self._status["history"][0])
        return deadline

    def _offer(self, head: Json) -> None:
        """Hand the spec's release to the keeper, if it has succeeded and is not stored."""
        wanted = (
            head["outcome"] == "Succeeded" and "sha256" not in head and not self._keeper.has(head["number"])
        )
        if wanted and (content := self._planner.take_content()):
            self._keeper.offer(head["number"], content)

    def _start(self, at: Situation, progress: Progress) -> None:
        self._takeover.note_stored()
        self._old_parts.work(at.spec, at.request, self.account, self._status)
        if not at.request.deleting:
            self._keeper.work(self._status["history"], at.spec.keep_releases)
        if at.request is self._request:  # otherwise another pass is due, with tasks of its own
            self._engine.start(progress.tasks)
