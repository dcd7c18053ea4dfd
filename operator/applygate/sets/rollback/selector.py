"""Selects the release that a set runs: the spec's, a release that it was rolled back to, or
the last good one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from applygate.engine.contract import NewAttempt, Policy, Progress
from applygate.kube.errors import ApiError
from applygate.model import base, manifestset, names, text
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event, Obstacle, Request
from applygate.plan import archives, going_back, preparing, steps
from applygate.plan.releases import History, Release
from applygate.render.errors import RenderError
from applygate.sets.rollback import rules
from applygate.sets.rollback.archiver import Archiver
from applygate.sets.rollback.rules import Rollback, RollbackRefused
from applygate.sets.rollback.store import Damaged
from applygate.sets.shared import Shared

_RETRY_SECONDS = 30.0


class DesiredState(NamedTuple):
    """What the spec asks for in one reconcile."""

    spec: manifestset.Spec
    request: Request
    last: Json  # the last status
    history: History  # with the spec's release as the latest
    plan: steps.Plan | Obstacle
    entries: Mapping[ObjectId, Entry]
    now: float

    @property
    def is_same_release(self) -> bool:
        """Whether the last status describes the spec's release."""
        return self.history.latest.number == History.of(self.last).latest.number


@dataclass(frozen=True)
class ActiveRelease:
    """The plan that the engine follows in one reconcile, and what the status says about a rollback."""

    plan: steps.Plan | Obstacle
    history: History
    rollback: Rollback | None = None
    has_switched: bool = False  # a rollback begins or ends with this reconcile
    obstacle: Obstacle | None = None  # why the spec has no plan, while `plan` repairs the last good release
    refusal: str | None = None  # why the last `rollback-to` was not carried out
    events: Sequence[Event] = ()

    @property
    def follows_spec(self) -> bool:
        """Whether the engine follows the spec's own release."""
        return self.rollback is None and self.obstacle is None

    def policy(self, of_spec: Policy) -> Policy:
        """Adapt the policy of the spec's release to this release."""
        if self.rollback:
            succeeded = self.rollback.succeeded
            return replace(
                of_spec,
                succeeded=succeeded,
                follows_success=True,
                preflight=False,
                max_prune=None,
                replaces_pods=True,
            )
        if self.obstacle:
            return replace(of_spec, succeeded=True, preflight=False, repair_only=True)
        return of_spec

    def attempt(self, of_spec: NewAttempt | None) -> NewAttempt | None:
        """Return the attempt that this reconcile begins.

        The start and the end of a rollback each begin one.
        """
        return (of_spec or NewAttempt())._replace(repair_drift=True) if self.has_switched else of_spec


class _CachedPlan(NamedTuple):
    number: int
    purpose: object  # what the plan was adapted for; None for the spec's own plan
    plan: steps.Plan


class _Unreadable(NamedTuple):
    number: int
    why: str
    until: float


class ReleaseSelector:
    """Selects one set's release for each reconcile, and reads stored releases when they are needed."""

    def __init__(self, shared: Shared, key: names.Key, history: History, wake: Callable[[], None]) -> None:
        self._shared = shared
        self._key = key
        self._wake = wake
        self.archiver = Archiver(shared.store, key, history, wake)
        self._cached: _CachedPlan | None = None  # the plan that was last selected
        # the request and the release that `onFailure` rolls back
        self._due: tuple[Request, int] | None = None
        self._unreadable: _Unreadable | None = None  # the last stored release that could not be read

    def again_at(self, now: float) -> float | None:
        """Return when to retry a stored release that could not be read."""
        return self._unreadable.until if self._unreadable and now < self._unreadable.until else None

    async def select(self, desired: DesiredState) -> ActiveRelease:
        """Return the release to run in this reconcile. If this raises, call it again."""
        number = desired.history.latest.number
        before = rules.in_status(desired.last)
        rollback = before and rules.continued(before, desired.request, desired.last, desired.history)
        history = desired.history
        if rollback and history.latest.content_digest and history.latest.rolled_back_to is None:
            history = history.with_rollback(rollback.number)  # a later release with the same objects
        refusal = desired.last.get("rollbackError") if desired.is_same_release else None
        active = ActiveRelease(desired.plan, history, rollback, refusal=refusal)
        if desired.request.deleting:
            return active
        if desired.request.asks_rollback(desired.last):
            active = await self._on_request(desired, active)
        elif rollback is None and self._due == (desired.request, number):
            active = await self._on_failure(desired, active)
        active = replace(active, has_switched=active.rollback != (rollback or before))

        if active.rollback:
            try:
                return replace(active, plan=await self._rollback_plan(desired, active.rollback))
            except RollbackRefused as error:  # falling back to the spec would ship the failed release again
                return replace(active, plan=Obstacle(Reason.SOURCE_NOT_READY, str(error), stalls=True))
        if isinstance(desired.plan, steps.Plan):
            self._cached = _CachedPlan(number, None, desired.plan)
            return active
        return await self._repairing(desired, active, desired.plan)

    def plan_rollback(
        self, desired: DesiredState, status: Json, progress: Progress, timed_out: bool
    ) -> str | None:
        """Make the next reconcile roll back if `onFailure` asks for that.

        Returns a note for the status, if a rollback is due.
        """
        self._due = None
        if not rules.is_due(desired.spec, status, progress.facts, timed_out):
            return None
        history = History.of(status)
        good = history.last_good
        if good and not good.sha256 and self.archiver.is_storing(good.number):
            return f"rolling back to {good.title}"
        try:
            good = self._check_stored(good, desired)
        except RollbackRefused as error:
            return f"not rolled back: {error}"
        if progress.running:
            running = text.some(list(map(str, progress.running)), 3, ", ")
            return f"not rolled back: waiting for {running} to end"
        if progress.idle and not any(task.id.group_kind in steps.RUN_KINDS for task in progress.tasks):
            self._due = desired.request, history.latest.number
            self._wake()
        return f"rolling back to {good.title}"

    async def _on_request(self, desired: DesiredState, active: ActiveRelease) -> ActiveRelease:
        try:
            asked = rules.RollbackAnnotation.read(desired.request.rollback_to or "")
            release = rules.asked_for(asked.number, desired.history)
            if release is desired.history.latest:  # asking for the spec's own release ends the rollback
                return replace(active, rollback=None, refusal=None)
            return await self._begin(desired, active, release, asked)
        except RollbackRefused as error:
            event = Event(Reason.ROLLBACK_REFUSED, f"not rolled back: {error}")
            return replace(active, refusal=str(error), events=[event])

    async def _on_failure(self, desired: DesiredState, active: ActiveRelease) -> ActiveRelease:
        try:
            good = self._check_stored(desired.history.last_good, desired)
            return await self._begin(desired, active, good, None)
        except RollbackRefused:
            return active  # `plan_rollback` reports the reason

    async def _begin(
        self,
        desired: DesiredState,
        active: ActiveRelease,
        release: Release,
        asked: rules.RollbackAnnotation | None,
    ) -> ActiveRelease:
        """Begin a rollback, which `onFailure` has caused unless a person has `asked`."""
        if active.rollback:
            cause = active.rollback.cause
        else:
            cause = rules.cause_in(desired.last) if desired.is_same_release else ""
        stored = await self._read(desired, release)
        content_digest = desired.history.latest.content_digest or rules.UNRENDERED
        effects = going_back.effects(stored, desired.entries)
        rollback = Rollback(
            release.number, asked is None, cause, base.meaning(desired.spec), content_digest, effects
        )
        await self._rollback_plan(desired, rollback, stored)
        by, why = (asked.by, asked.cause) if asked else ("onFailure", None)
        history = desired.history.with_rollback(release.number, by, why)
        return replace(active, history=history, rollback=rollback, refusal=None)

    async def _rollback_plan(
        self, desired: DesiredState, rollback: Rollback, stored: steps.Plan | None = None
    ) -> steps.Plan:
        purpose = rollback.automatic, desired.request.generation  # the plan follows the spec's settings
        if self._cached is None or self._cached.number != rollback.number or self._cached.purpose != purpose:
            stored = stored or await self._read(desired, desired.history.find(rollback.number))
            plan = going_back.for_rollback(stored, desired.entries, rollback.automatic)
            self._cached = _CachedPlan(rollback.number, purpose, plan)
        return self._cached.plan

    async def _repairing(
        self, desired: DesiredState, active: ActiveRelease, obstacle: Obstacle
    ) -> ActiveRelease:
        """While the spec has no plan, select the running good release, so that its drift is
        still repaired.
        """
        if (release := desired.history.running) is None:
            return active
        if self._cached is None or self._cached.number != release.number:
            try:
                plan = going_back.for_repair(await self._read(desired, release), desired.entries)
            except RollbackRefused:
                return active
            self._cached = _CachedPlan(release.number, "repair", plan)
        return replace(active, plan=self._cached.plan, obstacle=obstacle)

    async def _read(self, desired: DesiredState, release: Release | None) -> steps.Plan:
        """Return the plan of a stored release. Raises RollbackRefused if the release cannot be read."""
        release = self._check_stored(release, desired)
        sha256 = release.sha256 or ""
        stamp = preparing.Stamp(self._key, release.mark, desired.request.requested_at, release.event)
        health_rules = self._shared.tools.health_rules
        try:
            archive = await self._shared.store.get(self._key, sha256)
            return await archives.unpack(archives.plan_of, archive, desired.spec, stamp, health_rules)
        except (ApiError, Damaged, RenderError) as error:
            if isinstance(error, ApiError) and error.code != 403:
                raise
            if isinstance(error, Damaged):
                self.archiver.forget(sha256)
            why = f"{release.title} cannot be used: {error}"
            self._unreadable = _Unreadable(release.number, why, desired.now + _RETRY_SECONDS)
            raise RollbackRefused(why) from None

    def _check_stored(self, release: Release | None, desired: DesiredState) -> Release:
        """Return the release if it is stored and has not just failed to be read. Raises RollbackRefused."""
        if release is None:
            raise RollbackRefused("no earlier release has succeeded")
        failed = self._unreadable
        if failed and failed.number == release.number and (desired.now < failed.until or not release.sha256):
            raise RollbackRefused(failed.why)
        if not release.sha256:
            why = "" if desired.spec.keep_releases else ", as spec.keepReleases is 0"
            raise RollbackRefused(f"{release.title} is not stored{why}")
        return release
