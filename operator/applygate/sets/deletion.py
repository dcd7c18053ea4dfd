"""Takes a set through the stages of its deletion. A failed pre-delete hook stops the deletion."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from applygate.actions import consult, prune
from applygate.actions.actor import Actor
from applygate.engine.contract import Facts, Progress
from applygate.kube.errors import ApiError
from applygate.model import manifestset, names, text, times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event, Obstacle, Request, is_restored, present
from applygate.plan import archives, delete_hooks, hooks, steps
from applygate.plan.delete_hooks import DeleteHooks, Stage
from applygate.plan.releases import History
from applygate.render.errors import RenderError
from applygate.sets import cascade, inputs
from applygate.sets.rollback.store import Damaged, ReleaseStore

log = logging.getLogger(__name__)

_HOOK_STAGES = {"PreDelete": "pre-delete", "PostDelete": "post-delete"}
# No watch reports that the set's namespace is being deleted, so hooks are polled.
_POLL_SECONDS = 2.0
_STALLED_POLL_SECONDS = 10.0
_RENAME_SECONDS = 1.0  # how long to wait for a set that takes the objects over, as in a rename
_PERMANENT_ERRORS = (Reason.NAMESPACE_NOT_FOUND, Reason.UNKNOWN_KIND)
_WAYS_OUT = (
    f"The objects stay. To run the hook again, set the annotation {names.REQUESTED_AT}. "
    "To go on without it, set spec.helmHooks: [] or spec.deletionPolicy: Orphan"
)


class DeletedSet(NamedTuple):
    """A set that is being deleted, as one reconcile sees it."""

    actor: Actor
    spec: manifestset.Spec
    request: Request
    status: Json  # the last status
    entries: Mapping[ObjectId, Entry]
    hooks_of_spec: Callable[[], Awaitable[DeleteHooks | None]]  # returns None if the spec does not render


class Deletion:
    """Chooses the plan for each reconcile of a set that is being deleted. The status stores the stage."""

    def __init__(self, store: ReleaseStore, body: Json) -> None:
        self._store = store
        self._key = names.Key.of(body)
        self.orphaning = cascade.Orphaning(body)
        status = body.get("status") or {}
        stored = {} if is_restored(body["metadata"].get("uid"), status) else status.get("deletion") or {}
        self._stage: Stage | None = stored.get("stage")  # None unless delete hooks are involved
        self._since = times.parse(stored.get("since")) or 0.0  # when this stage began
        self._plans: dict[Stage, steps.Plan] = {}  # only for the stages that have work to do
        self._rename_ends: float | None = None  # until then, another set may yet come to list the objects
        self._events: list[Event] = []
        self.failure: Obstacle | None = None  # of a pre-delete hook
        self.again_at: float | None = None

    @property
    def status(self) -> Json:
        """The fields `deletion` and `orphaning` of the set's status."""
        deletion = self._stage and {"stage": self._stage, "since": times.micro_stamp(self._since)}
        return present({"deletion": deletion, "orphaning": self.orphaning.found})

    @property
    def is_last_stage(self) -> bool:
        """Whether the finalizer may be removed once the inventory is empty."""
        return self._stage in (None, "Cleanup") and self.again_at is None

    async def plan(self, deleted: DeletedSet, now: float) -> steps.Plan:
        """Return the plan of the current stage.

        An empty plan removes the objects. If this raises, call again.
        """
        spec = deleted.spec
        self.again_at = None
        if spec.deletion_policy == "Delete":
            own = deleted.actor.cluster.own
            self._events += await self.orphaning.look_back(own, self._key, deleted.request.uid)
        history = History.of(deleted.status)
        if self.orphaning.found or spec.deletion_policy == "Orphan" or not _has_hooks(spec, history):
            if self._stage not in (None, "Cleanup"):
                self._enter("Cleanup", now)
            return steps.EMPTY
        if self._stage is None and not await self._may_begin(deleted, now):
            return delete_hooks.WAITING
        if self._stage in _HOOK_STAGES and deleted.request.asks_again(deleted.status):
            # The hook may have been corrected, so plan the hooks again.
            self._since = now
            self._plans = {}
        if self._stage != "Cleanup" and not self._plans:
            await self._prepare(deleted, now)
        if self._stage in _HOOK_STAGES and (why := await prune.why_rights_are_gone(deleted.actor)):
            self._cannot_run(why, now)
        return self._plans.get(self._stage or "Cleanup", steps.EMPTY)

    def advance(self, progress: Progress, timeout: str, now: float) -> list[Event]:
        """Go on to the next stage if the engine's step has finished this stage.

        Returns the Events to post.
        """
        stage = self._stage
        facts = progress.facts
        self.failure = None
        if stage == "Objects" and not any(entry.leaving for entry in facts.entries.values()):
            self._enter("PostDelete", now)
        elif stage and stage in _HOOK_STAGES:
            deadline = self._since + times.seconds(timeout)
            problem = _failure(self._plans[stage], facts)
            if problem is None and now >= deadline:
                problem = f"timed out after {timeout}: {_awaited(self._plans[stage], facts)}"
            if progress.wave is None:
                self._events.append(
                    Event(Reason.HOOKS_SUCCEEDED, f"the {_HOOK_STAGES[stage]} hooks have run", False)
                )
                self._enter(
                    "Objects" if stage == "PreDelete" and "Objects" in self._plans else "Cleanup", now
                )
            elif problem is None:
                self.again_at = min(deadline, now + _POLL_SECONDS)
            elif stage == "PreDelete":
                message = f"a pre-delete hook has not succeeded: {problem}. {_WAYS_OUT}"
                self.failure = Obstacle(Reason.HOOK_FAILED, message, stalls=True)
                self.again_at = now + _STALLED_POLL_SECONDS
            else:
                self._warn(
                    Reason.HOOK_FAILED, f"the deletion goes on without its post-delete hooks: {problem}"
                )
                self._enter("Cleanup", now)
        if self._stage != stage:
            self.again_at = now
        events = self._events
        self._events = []
        return events

    async def _may_begin(self, deleted: DeletedSet, now: float) -> bool:
        """Return whether it is decided if the hooks run.

        Hooks would harm a set that takes over the objects.
        """
        if why := delete_hooks.why_not_installed(deleted.entries.values(), History.of(deleted.status)):
            self._skip(why, now)
            return True
        if self._rename_ends is None:
            self._rename_ends = now + max(
                _RENAME_SECONDS, inputs.handover_seconds(deleted.spec, deleted.request)
            )
        other = await consult.successor(
            deleted.actor, list(deleted.entries.values()), min(now, self._rename_ends)
        )
        if other and other.is_certain:
            self._skip(f"{other.key.title} lists objects of this set", now)
        elif other or now < self._rename_ends:
            self.again_at = self._rename_ends if now < self._rename_ends else now + _RENAME_SECONDS
        return self.again_at is None

    async def _prepare(self, deleted: DeletedSet, now: float) -> None:
        """Plan the hooks, and enter the first stage that has work to do and is not over."""
        history = History.of(deleted.status)
        # A release that was refused or rolled back is not what runs, and may even belong to another app.
        spec_runs = not history or history.has_succeeded or history.latest.wrote
        found = (None if spec_runs else await self._stored(history)) or await deleted.hooks_of_spec()
        if found is None or (not found.manifests and _recorded_hooks(history)):
            found = await self._stored(history)
        if found is None:
            return self._cannot_run("the sources are missing or do not render, and no release is stored", now)
        try:
            self._plans = await found.plan_stages(
                deleted.spec, self._key, deleted.request.uid, deleted.entries
            )
        except RenderError as error:
            return self._cannot_run(str(error), now)
        if self._stage not in self._plans:
            is_early = self._stage in (None, "PreDelete")
            self._enter(next(iter(self._plans), "Cleanup") if is_early else "Cleanup", now)
        return None

    async def _stored(self, history: History) -> DeleteHooks | None:
        """Return the delete hooks of the last good release, if that release is stored and readable."""
        good = history.last_good
        if good is None or good.sha256 is None:
            return None
        try:
            archive = await self._store.get(self._key, good.sha256)
            found = await archives.unpack(archives.delete_hooks_of, archive)
        except (ApiError, Damaged, RenderError) as error:
            if isinstance(error, ApiError) and error.code != 403:
                raise
            return None
        # Adding a delete hook starts no release, so the stored release may be older than the hook.
        return None if good.has_delete_hooks and not found.manifests else found

    def _enter(self, stage: Stage, now: float) -> None:
        self._stage = stage
        self._since = now

    def _cannot_run(self, why: str, now: float) -> None:
        """Give up the hooks. Unless the pre-delete hooks have succeeded, the objects are orphaned."""
        if self._stage in (None, "PreDelete"):
            self.orphaning.found = True
            why += ". The objects are kept"
        self._skip(why, now)

    def _skip(self, why: str, now: float) -> None:
        self._warn(Reason.HOOKS_SKIPPED, f"delete hooks are not run: {why}")
        self._enter("Cleanup", now)

    def _warn(self, reason: Reason, message: str) -> None:
        # Also logged, because a namespace that is being deleted accepts no Event.
        log.warning("%s %s: %s", names.SET_KIND, self._key, message)
        self._events.append(Event(reason, message))


def _has_hooks(spec: manifestset.Spec, history: History) -> bool:
    """Return whether a set has delete hooks to run, as far as is known without its sources."""
    # applygate 0.2.0 did not record hooks in the history, and ran them only if the spec asked.
    may_have_unrecorded = spec.helm_hooks is not None and not history.has_current_rules
    return "delete" in hooks.enabled_by(spec.helm_hooks) and (may_have_unrecorded or _recorded_hooks(history))


def _recorded_hooks(history: History) -> bool:
    """Return whether the last good release, or a later release, has delete hooks."""
    first = history.last_good.number if history.last_good else 0
    return any(each.has_delete_hooks for each in history if each.number >= first)


def _failure(plan: steps.Plan, facts: Facts) -> str | None:
    """Describe a hook that has failed for good, or return None."""
    for id_, step in plan.steps.items():
        entry = facts.entries[id_]
        health = facts.health.get(id_)
        # the entry still describes an earlier object of that name
        if entry.content_hash != step.content_hash:
            continue
        if entry.state == "Failed" and (entry.stalls or entry.reason in _PERMANENT_ERRORS):
            return f"{id_}: {facts.failure(entry)}"
        if entry.state != "Applied" or health is None:
            continue
        # A service account that has lost its rights will never see how the hook ends.
        is_hidden = health.state == "Unknown" and "forbidden" in health.message.lower()
        if health.state in ("Failed", "NotFound") or is_hidden:
            return f"{id_}: {health.message or health.state}"
    return None


def _awaited(plan: steps.Plan, facts: Facts) -> str:
    def is_done(id_: ObjectId) -> bool:
        health = facts.health.get(id_)
        return facts.entries[id_].state == "Applied" and health is not None and health.state == "Current"

    return "waiting for " + text.some([str(id_) for id_ in plan.steps if not is_done(id_)], 3, ", ")
