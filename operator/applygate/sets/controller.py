"""The controller of one ManifestSet."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from applygate.actions.actor import Actor
from applygate.claims import manifest_sets
from applygate.engine.contract import Progress, Stored, read_stored
from applygate.engine.engine import Engine
from applygate.kube import access
from applygate.model import conditions, inventory, manifestset, names, times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle, ReconcileResult, Request, is_restored
from applygate.plan import releases, steps
from applygate.plan.releases import History
from applygate.sets import cascade, inputs, status, takeover
from applygate.sets.deletion import DeletedSet, Deletion
from applygate.sets.dependencies import Dependencies
from applygate.sets.grants import Grants
from applygate.sets.old_parts import OldParts
from applygate.sets.planner import Planner
from applygate.sets.rollback import rules
from applygate.sets.rollback.selector import ActiveRelease, DesiredState, ReleaseSelector
from applygate.sets.shared import Shared

# How long storing a good release may delay the status that says Ready, and the next release, in seconds.
_STORE_BEFORE_READY = 2.0
_STORE_BEFORE_WRITES = 10.0


def _handled_cause(last: Json) -> str | None:
    """Return the last change cause that a release has taken. applygate 0.2.0 kept it only in the history."""
    in_history = (each.change_cause for each in History.of(last) if each.change_cause)
    return last.get("lastHandledChangeCause") or next(in_history, None)


class SetController:
    """Reconciles a ManifestSet: builds the plan, steps the engine, and computes the status."""

    def __init__(self, shared: Shared, body: Json, wake: Callable[[], None]) -> None:
        self._shared = shared
        self._key = names.Key.of(body)
        self._request, self._spec = inputs.read(body)
        self._status: Json = body.get("status") or {}  # the last status that was reported
        self._unreadable = ""  # why the stored inventory cannot be read
        try:
            stored = read_stored(body)
        except inventory.Unreadable as error:
            stored = Stored()
            self._unreadable = str(error)

        cluster = shared.tools.cluster
        self._planner = Planner(shared, self._key, wake)
        self._selector = ReleaseSelector(shared, self._key, History.of(self._status), wake)
        self._dependencies = Dependencies(cluster, self._key, wake, shared.awaited)
        if _awaits_dependencies(self._status):  # the last operator may have been giving them time to follow
            self._dependencies.expect_changes(self._now())
        self._engine = Engine(shared.environment(self._account), self._key, stored, wake)
        self._deletion = Deletion(shared.store, body)
        self._old_parts = OldParts(cluster, self._key, self._status, shared.tools.clock, wake)
        self._grants = Grants(cluster, self._engine.retry_now)
        self._takeover = takeover.Takeover(cluster, self._key, self._status)
        self._claims = _SetClaims(shared, self._key, self._engine, self._planner, self._request, self._spec)

        if stored.lost:  # a backup may have brought back the set without its stored releases
            self._selector.archiver.resync()
        if not self._unreadable:
            shared.claims.add(self._claims)
        shared.dependants.note(body)

    @property
    def _account(self) -> access.Account:
        client = self._shared.tools.cluster.client
        return access.for_set(client, self._key.namespace, self._spec.service_account_name)

    def _now(self) -> float:
        return self._shared.tools.clock()

    def update(self, body: Json) -> None:
        """Take in a newer version of the set."""
        self._request, self._spec = inputs.read(body)
        self._claims.follow_spec(self._request, self._spec)
        self._deletion.orphaning.update(body)
        self._engine.use(self._shared.environment(self._account))
        self._shared.dependants.note(body)

    def close(self) -> None:
        """Stop all watches and background work."""
        self._shared.claims.remove(self._claims)
        self._shared.dependants.forget(self._request.uid)
        for part in (
            self._engine,
            self._planner,
            self._dependencies,
            self._selector.archiver,
            self._old_parts,
            self._grants,
        ):
            part.close()

    async def reconcile(self) -> ReconcileResult:
        """Reconcile once. The engine's tasks start only after the returned status is stored."""
        spec = self._spec
        request = self._request
        last = self._status
        archiver = self._selector.archiver
        if self._unreadable:
            self._status = status.unreadable(self._unreadable, request, last, self._now())
            return ReconcileResult(self._status)
        suspended = inputs.suspension(spec, request) is not None
        if request.deleting and (suspended or await cascade.is_uninstall(self._shared.tools.cluster.own)):
            await archiver.discard()
            return ReconcileResult(None, finalized=True)
        if is_restored(request.uid, last) and conditions.holds(last, "Ready"):
            # Planning and the search for objects may be slow or fail, and the set must not be
            # Ready meanwhile.
            message = "restored from a backup; the live objects have not been compared yet"
            self._status = status.not_begun(message, request, last, self._now())
            return ReconcileResult(self._status, again_at=self._now())
        if not request.deleting and not await self._has_taken_over():
            self._status = status.not_begun(self._takeover.waits_for, request, last, self._now())
            return ReconcileResult(self._status, again_at=self._now() + takeover.POLL_SECONDS)

        desired = await (self._plan_deletion if request.deleting else self._plan_release)(spec, request)
        active = await self._selector.select(desired)
        progress, is_new_attempt = await self._step(desired, active)
        self._grants.follow(progress.facts)
        events = [*active.events, *progress.events, *archiver.take_events()]
        events += self._deletion.advance(progress, spec.timeout, self._now())
        if request.deleting and not self._engine.entries and progress.idle and self._deletion.is_last_stage:
            if spec.deletion_policy == "Delete" and not self._deletion.orphaning.found:
                await self._old_parts.discard(spec, self._account)
            await archiver.discard()
            return ReconcileResult(None, events=events, finalized=True)

        if self._deletion.failure:
            progress = replace(progress, facts=replace(progress.facts, obstacle=self._deletion.failure))
        deadline = self._report(desired, active, progress, is_new_attempt)
        await self._store_release(desired)
        again_at = times.earliest(
            deadline,
            progress.again_at,
            self._deletion.again_at,
            self._planner.again_at,
            self._dependencies.again_at,
            self._selector.again_at(self._now()),
        )
        return ReconcileResult(
            self._status, again_at, events, functools.partial(self._start, desired, progress)
        )

    async def _has_taken_over(self) -> bool:
        """Take over the objects of an earlier `applygate apply --set`.

        Returns False while that command runs.
        """
        if self._takeover.is_due:
            if (entries := await self._takeover.entries(self._now())) is None:
                return False
            self._engine.inherit(entries)
            self._shared.claims.update(self._claims, self._engine.entries)
        await self._takeover.delete_secret(self._account)
        return True

    async def _plan_release(self, spec: manifestset.Spec, request: Request) -> DesiredState:
        """Plan the spec's release, and add the release to the history."""
        now = self._now()
        entries = self._engine.entries
        self._claims.is_planning = True
        built = await self._planner.refresh(spec, request, self._account, entries, self._status, now)
        before = History.of(self._status)
        history = built.added_to(before, spec, now)
        is_new_release = history.latest.number != before.latest.number
        # While the sources do not render, the cause may belong to a release that has no number yet.
        if (is_new_release or built.digest) and request.change_cause:
            history = history.with_change_cause(request.change_cause, _handled_cause(self._status))
        if is_new_release:
            await self._selector.archiver.await_offer(_STORE_BEFORE_WRITES)
        history = self._selector.archiver.with_hashes(history, spec.keep_releases)
        return DesiredState(spec, request, self._status, history, built.plan, entries, now)

    async def _plan_deletion(self, spec: manifestset.Spec, request: Request) -> DesiredState:
        """Plan the current stage of the set's deletion."""
        now = self._now()
        entries = self._engine.entries
        self._planner.close()
        hooks = functools.partial(self._planner.delete_hooks, spec, request, self._account, self._status)
        actor = Actor(self._shared.tools.cluster, self._shared.claims, self._key, self._account)
        plan = await self._deletion.plan(DeletedSet(actor, spec, request, self._status, entries, hooks), now)
        return DesiredState(spec, request, self._status, History.of(self._status), plan, entries, now)

    async def _step(self, desired: DesiredState, active: ActiveRelease) -> tuple[Progress, bool]:
        """Step the engine. Also returns whether the step began a new attempt."""
        spec = desired.spec
        request = desired.request
        # Nothing is awaited from here until the engine has the plan, so other sets see both changes at once.
        self._claims.follow_plan(desired.plan, active.plan)
        policy = active.policy(inputs.policy(spec, request, active.history, self._deletion.orphaning.found))
        has_plan = isinstance(desired.plan, steps.Plan)
        attempt = active.attempt(inputs.new_attempt(request, desired.last, active.history, has_plan))
        # A release that has been Ready stays Ready when a dependency fails. Only new writes wait.
        has_passed = policy.succeeded and attempt is None and not _awaits_dependencies(desired.last)
        is_new_spec = request.generation != desired.last.get("observedGeneration")
        if attempt and (is_new_spec or active.history.latest.mark != History.of(desired.last).latest.mark):
            self._dependencies.expect_changes(self._now())

        async def permit(has_writes: bool) -> Obstacle | None:
            has_dependencies = spec.depends_on and active.follows_spec and not request.deleting
            if has_dependencies and (has_writes or not has_passed):
                return await self._dependencies.obstacle(spec, desired.last, self._account, self._now())
            self._dependencies.close()
            return active.obstacle

        return await self._engine.step(active.plan, policy, attempt, permit), attempt is not None

    def _report(
        self, desired: DesiredState, active: ActiveRelease, progress: Progress, is_new_attempt: bool
    ) -> float | None:
        """Compute the next status, and prepare a rollback. Returns when the timeout passes."""
        spec = desired.spec
        deleting = desired.request.deleting
        history = active.history
        if progress.changes and active.follows_spec and not deleting:
            history = history.with_changes(progress.changes)
            if not history.has_succeeded:
                history = history.with_latest(wrote=True)
        cause = desired.request.change_cause
        is_taken = cause and history.latest.change_cause == releases.short_cause(cause)
        handled = history.latest.change_cause if is_taken else _handled_cause(desired.last)
        more: Json = {"lastHandledChangeCause": handled}
        if not deleting:
            more["observedSources"] = self._planner.observed_sources or None
        given = status.StatusInputs(
            spec=spec,
            request=desired.request,
            history=history,
            inventory=progress.inventory,
            wave=progress.wave,
            is_new_attempt=is_new_attempt,
            now=self._now(),
            rollback=active.rollback,
            unplanned=desired.plan if isinstance(desired.plan, Obstacle) else None,
            rollback_error=active.refusal,
            at_same_revision=self._dependencies.at_same_revision if spec.depends_on else [],
            more=more | self._deletion.status | self._old_parts.follow(spec, history, desired.last),
        )
        self._status, deadline = status.build(progress.facts, given, desired.last)
        timed_out = deadline is None and "waitingSince" in self._status
        if note := self._selector.plan_rollback(desired, self._status, progress, timed_out):
            self._status = rules.with_note(self._status, note)
        return deadline

    async def _store_release(self, desired: DesiredState) -> None:
        """Store a release that has just succeeded, in time for the status that says so if possible."""
        archiver = self._selector.archiver
        keep = desired.spec.keep_releases
        history = History.of(self._status)
        may_store = isinstance(desired.plan, steps.Plan) and keep and not desired.request.deleting
        if may_store and archiver.lacks(history.latest) and (content := self._planner.take_content()):
            archiver.offer(history.latest.number, content)
            await archiver.await_offer(_STORE_BEFORE_READY)
            self._status = self._status | {"history": archiver.with_hashes(history, keep).to_json()}

    def _start(self, desired: DesiredState, progress: Progress) -> None:
        """Start the background work that had to wait until the status was stored."""
        self._takeover.note_stored()
        self._old_parts.work(desired.spec, desired.request, self._account, self._status)
        if not desired.request.deleting:
            self._selector.archiver.work(History.of(self._status), desired.spec.keep_releases)
        if desired.request is self._request:  # otherwise another reconcile is due, with tasks of its own
            self._engine.start(progress.tasks)


def _awaits_dependencies(status: Json) -> bool:
    return bool(conditions.find(status, "Ready").get("reason") == Reason.DEPENDENCY_NOT_READY)


class _SetClaims:
    """Shows other sets what a set claims: the claim index's `LocalSet` for one ManifestSet."""

    def __init__(
        self,
        shared: Shared,
        key: names.Key,
        engine: Engine,
        planner: Planner,
        request: Request,
        spec: manifestset.Spec,
    ) -> None:
        self._shared = shared
        self.key = key
        self._engine = engine
        self._planner = planner
        self.is_planning = False  # the planner may have a plan that the engine has not seen
        self._plan: steps.Plan | None = None  # the plan that the index knows
        self.follow_spec(request, spec)

    def follow_spec(self, request: Request, spec: manifestset.Spec) -> None:
        """Take in a spec that has no plan yet."""
        self._request = request
        self._spec = spec
        self._awaits_sources_until = math.inf  # other sets wait this long for what missing sources may list
        self._unplanned: manifest_sets.Unplanned | None = None  # cached, as building it copies the spec

    def follow_plan(self, of_spec: steps.Plan | Obstacle, active: steps.Plan | Obstacle) -> None:
        """Take in the spec's plan, and the plan that the engine is about to follow."""
        if isinstance(active, steps.Plan) and active is not self._plan and not self._request.deleting:
            self._plan = active
            self._shared.claims.update(self, active.steps)
        self.is_planning = False
        lacks_sources = isinstance(of_spec, Obstacle) and of_spec.reason == Reason.SOURCE_NOT_READY
        until = self._shared.tools.clock() + manifest_sets.SOURCE_SECONDS if lacks_sources else 0.0
        self._awaits_sources_until = min(self._awaits_sources_until, until)

    @property
    def service_account(self) -> str | None:
        return self._spec.service_account_name

    @property
    def entries(self) -> Mapping[ObjectId, Entry]:
        return self._engine.entries

    @property
    def is_planned(self) -> bool:
        return self._request.deleting or (self._planner.has_planned(self._request) and not self.is_planning)

    @property
    def unplanned(self) -> manifest_sets.Unplanned | None:
        has_sources = self._shared.tools.clock() >= self._awaits_sources_until
        if self._request.deleting or (self.is_planned and has_sources):
            self._unplanned = None
        elif self._unplanned is None:
            spec = self._spec.model_dump(by_alias=True, exclude_none=True)
            self._unplanned = manifest_sets.Unplanned.of(self.key, spec)
        return self._unplanned

    def has_seen(self, uid: str, generation: int) -> bool:
        return uid == self._request.uid and generation <= self._request.generation

    def retry(self, id_: ObjectId) -> None:
        self._engine.retry_now(id_)
