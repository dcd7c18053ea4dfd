"""Which release a set runs: the spec's, one that it was rolled back to, or the last good one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from applygate.checks.health import overrides
from applygate.engine.contract import Policy, Progress
from applygate.kube.errors import ApiError
from applygate.model import manifestset, names, text
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event, Obstacle, Request
from applygate.plan import archives, going_back, preparing, releases, steps
from applygate.render.errors import RenderError
from applygate.sets.rollback import rules
from applygate.sets.rollback.keeper import Keeper
from applygate.sets.rollback.rules import Refused, Rollback
from applygate.sets.rollback.store import Damaged, ReleaseStore

_RETRY_SECONDS = 30.0


@dataclass(frozen=True)
class Course:
    """What the engine is to do in one pass, and what the status is to say of that."""

    plan: steps.Plan | Obstacle
    history: list[Json]
    rollback: Rollback | None = None
    turned: bool = False  # a rollback begins or ends with this pass
    obstacle: Obstacle | None = None  # what the spec has in place of a plan, while `plan` only repairs
    refusal: str | None = None  # why the last `rollback-to` was not carried out
    events: Sequence[Event] = ()

    @property
    def follows_spec(self) -> bool:
        """Whether no earlier release stands in for the spec's."""
        return self.rollback is None and self.obstacle is None

    def policy(self, own: Policy) -> Policy:
        """The policy for this course, given the one that the spec's own release would have."""
        policy = replace(own, fresh=own.fresh or self.turned, restore=own.restore or self.turned)
        if self.rollback:
            return replace(
                policy,
                succeeded=self.rollback.succeeded,
                follows_success=True,
                preflight=False,
                max_prune=None,
            )
        return replace(policy, succeeded=True, preflight=False, repair_only=True) if self.obstacle else policy


class Situation(NamedTuple):
    """What a course is chosen from."""

    spec: manifestset.Spec
    request: Request
    last: Json  # the last status
    history: list[Json]  # with the spec's release at its head
    plan: steps.Plan | Obstacle  # of the spec
    entries: Mapping[ObjectId, Entry]
    now: float


class _Held(NamedTuple):
    number: int
    purpose: object  # what the plan was cut for; None if it is the spec's own
    plan: steps.Plan


class _Unreadable(NamedTuple):
    number: int
    why: str
    until: float


class Navigator:
    """Chooses one set's course for each pass, and reads the stored releases that it needs for that."""

    def __init__(
        self,
        store: ReleaseStore,
        keeper: Keeper,
        key: names.Key,
        health_rules: Sequence[overrides.Rule],
        wake: Callable[[], None],
    ) -> None:
        self._store = store
        self._keeper = keeper
        self._key = key
        self._wake = wake
        self._health_rules = health_rules
        self._held: _Held | None = None  # the plan that the engine was last given
        self._due: tuple[Request, int] | None = None  # the request and the release that are to be rolled back
        self._unreadable: _Unreadable | None = None  # the last release that could not be read

    def again_at(self, now: float) -> float | None:
        """When a stored release that could not be read is tried again."""
        return self._unreadable.until if self._unreadable and now < self._unreadable.until else None

    async def choose(self, at: Situation) -> Course:
        """The course for this pass. If this raises, call it again."""
        before = rules.in_status(at.last)
        rollback = (
            None if before and rules.is_ended(before, at.spec, at.request, at.last, at.history) else before
        )
        same_release = at.history[:1] and at.history[0]["number"] == _head_number(at.last)
        course = Course(
            at.plan, at.history, rollback, refusal=at.last.get("rollbackError") if same_release else None
        )
        if at.request.deleting:
            return course
        if at.request.asks_rollback(at.last):
            course = await self._on_request(at, course)
        elif rollback is None and self._due == (at.request, at.history[0]["number"]):
            course = await self._on_failure(at, course)
        course = replace(course, turned=course.rollback != before)
        if course.rollback:
            return await self._rolled_back(at, course, course.rollback)
        if isinstance(at.plan, steps.Plan):
            self._held = _Held(at.history[0]["number"], None, at.plan)
            return course
        return await self._repairing(at, course, at.plan)

    def consider(self, at: Situation, status: Json, progress: Progress, timed_out: bool) -> str | None:
        """After a pass, have the next one roll back if `onFailure` says so, or else return why it cannot."""
        self._due = None
        if not rules.is_due(at.spec, status, progress.facts, timed_out):
            return None
        good = releases.last_good(status["history"][1:])
        if good and "sha256" not in good and self._keeper.is_storing(good["number"]):
            return None
        try:
            self._check_stored(good, at)
        except Refused as refusal:
            return str(refusal)
        if progress.running:
            return f"waiting for {text.some(list(map(str, progress.running)), 3, ', ')} to end"
        if progress.idle and not any(task.id.group_kind in steps.RUN_KINDS for task in progress.tasks):
            self._due = at.request, status["history"][0]["number"]
            self._wake()
        return None

    async def _on_request(self, at: Situation, course: Course) -> Course:
        try:
            entry = rules.asked_for(at.request.rollback_to or "", at.history)
            if entry is at.history[0]:  # the way forward again
                return replace(course, rollback=None, refusal=None)
            cause = course.rollback.cause if course.rollback else self._cause(at)
            return await self._begin(at, course, entry, automatic=False, cause=cause)
        except Refused as refusal:
            event = Event(Reason.ROLLBACK_REFUSED, f"not rolled back: {refusal}")
            return replace(course, refusal=str(refusal), events=[event])

    async def _on_failure(self, at: Situation, course: Course) -> Course:
        try:
            good = self._check_stored(releases.last_good(at.history[1:]), at)
            return await self._begin(at, course, good, automatic=True, cause=self._cause(at))
        except Refused:
            return course  # `consider` says why

    async def _begin(self, at: Situation, course: Course, entry: Json, automatic: bool, cause: str) -> Course:
        rollback = Rollback(entry["number"], automatic, cause, rules.spec_hash(at.spec))
        await self._rollback_plan(at, rollback)
        history = releases.with_head(at.history, {"rolledBackTo": entry["number"], "wrote": None})
        return replace(course, history=history, rollback=rollback, refusal=None)

    async def _rolled_back(self, at: Situation, course: Course, rollback: Rollback) -> Course:
        try:
            return replace(course, plan=await self._rollback_plan(at, rollback))
        except Refused as refusal:  # the spec's release must not come back because of that
            return replace(course, plan=Obstacle(Reason.SOURCE_NOT_READY, str(refusal), stalls=True))

    async def _rollback_plan(self, at: Situation, rollback: Rollback) -> steps.Plan:
        purpose = rollback.automatic, rollback.spec_hash
        if self._held is None or self._held[:2] != (rollback.number, purpose):
            stored = await self._read(at, releases.find(at.history, rollback.number))
            plan = going_back.for_rollback(stored, at.entries, rollback.automatic)
            self._held = _Held(rollback.number, purpose, plan)
        return self._held.plan

    async def _repairing(self, at: Situation, course: Course, obstacle: Obstacle) -> Course:
        """With no plan of the spec's, go on repairing the release that runs, if a good one does."""
        if (entry := releases.running(at.history)) is None:
            return course
        if self._held is None or self._held.number != entry["number"]:
            try:
                plan = going_back.for_repair(await self._read(at, entry), at.entries)
            except Refused:
                return course
            self._held = _Held(entry["number"], "repair", plan)
        return replace(course, plan=self._held.plan, obstacle=obstacle)

    async def _read(self, at: Situation, entry: Json | None) -> steps.Plan:
        """The plan of a stored release. Raises Refused if there is none."""
        entry = self._check_stored(entry, at)
        stamp = preparing.Stamp(
            self._key, releases.release([entry]), at.request.requested_at, entry.get("event")
        )
        try:
            archive = await self._store.get(self._key, entry["sha256"])
            return await archives.unpack(archives.plan_of, archive, at.spec, stamp, self._health_rules)
        except (ApiError, Damaged, RenderError) as error:
            if isinstance(error, ApiError) and error.code != 403:
                raise
            if isinstance(error, Damaged):
                self._keeper.lose(entry["sha256"])
            why = f"{releases.title(entry)} cannot be used: {error}"
            self._unreadable = _Unreadable(entry["number"], why, at.now + _RETRY_SECONDS)
            raise Refused(why) from None

    def _check_stored(self, entry: Json | None, at: Situation) -> Json:
        """The entry, if its release is stored and worth reading. Raises Refused otherwise."""
        if entry is None:
            raise Refused("no earlier release has succeeded")
        failed = self._unreadable
        if failed and failed.number == entry["number"] and (at.now < failed.until or "sha256" not in entry):
            raise Refused(failed.why)
        if "sha256" not in entry:
            why = "" if at.spec.keep_releases else ", as spec.keepReleases is 0"
            raise Refused(f"{releases.title(entry)} is not stored{why}")
        return entry

    @staticmethod
    def _cause(at: Situation) -> str:
        """Why the spec's release is not Ready, if the last status was of that release."""
        return rules.cause_in(at.last) if at.history[0]["number"] == _head_number(at.last) else ""


def _head_number(status: Json) -> int | None:
    return next((each["number"] for each in status.get("history") or ()), None)
