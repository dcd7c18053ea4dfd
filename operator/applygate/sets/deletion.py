"""Runs the delete hooks of a set that is being deleted. A failed pre-delete hook stops the deletion."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from applygate.actions import consult, prune
from applygate.actions.actor import Actor
from applygate.engine.contract import Facts, Progress
from applygate.kube.errors import ApiError
from applygate.model import manifestset, names, text, times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event, Obstacle, Request, is_restored
from applygate.plan import archives, delete_hooks, hooks, releases, steps
from applygate.plan.delete_hooks import DeleteHooks
from applygate.render.errors import RenderError
from applygate.sets import inputs
from applygate.sets.rollback.store import Damaged, ReleaseStore

log = logging.getLogger(__name__)

Stage = Literal["PreDelete", "Objects", "PostDelete", "Cleanup"]

_NAMES = {"PreDelete": "pre-delete", "PostDelete": "post-delete"}
# no watch tells us that the namespace is being deleted
_POLL_SECONDS = 2.0
_STALLED_POLL_SECONDS = 10.0
_RENAME_SECONDS = 1.0  # for the set with the new name to arrive
_HOPELESS = (Reason.NAMESPACE_NOT_FOUND, Reason.UNKNOWN_KIND)
_WAYS_OUT = (
    f"The objects stay. To run the hook again, set the annotation {names.REQUESTED_AT}. "
    "To go on without it, set spec.helmHooks: [] or spec.deletionPolicy: Orphan"
)


class Deleted(NamedTuple):
    """A set that is being deleted, as one pass sees it."""

    actor: Actor
    spec: manifestset.Spec
    request: Request
    status: Json  # the last one
    entries: Mapping[ObjectId, Entry]
    hooks_of_spec: Callable[[], Awaitable[DeleteHooks | None]]  # None unless the spec renders or has rendered


class Deletion:
    """Chooses the plan for each pass of a set that is being deleted, and keeps its stage in the status."""

    def __init__(self, store: ReleaseStore, key: names.Key, uid: str, status: Json) -> None:
        self._store = store
        self._key = key
        stored = {} if is_restored(uid, status) else status.get("deletion") or {}
        self._stage: Stage | None = stored.get("stage")  # None unless delete hooks are involved
        self._since = times.parse(stored.get("since")) or 0.0  # when this stage began
        self._plans: dict[Stage, steps.Plan] = {}  # of the stages that have work to do
        self._rename_ends: float | None = None  # until then, another set may yet come to list the objects
        self._events: list[Event] = []
        self.must_orphan = False  # the hooks cannot run, so the objects are not deleted
        self.failure: Obstacle | None = None  # of a pre-delete hook
        self.again_at: float | None = None

    @property
    def status(self) -> Json:
        """Its part of the set's status."""
        return (
            {"deletion": {"stage": self._stage, "since": times.micro_stamp(self._since)}}
            if self._stage
            else {}
        )

    @property
    def is_last_stage(self) -> bool:
        """Whether the set may go once its inventory is empty."""
        return self._stage in (None, "Cleanup") and self.again_at is None

    async def plan(self, deleted: Deleted, orphaning: bool, now: float) -> steps.Plan:
        """The plan for this pass: some hooks, or none, which has objects removed. If it raises, ask again."""
        spec = deleted.spec
        self.again_at = None
        if orphaning or spec.deletion_policy == "Orphan" or not _has_hooks(spec, deleted.status):
            if self._stage not in (None, "Cleanup"):
                self._enter("Cleanup", now)
            return steps.EMPTY
        if self._stage is None and not await self._may_begin(deleted, now):
            return delete_hooks.WAITING
        if self._stage in _NAMES and deleted.request.asks_again(deleted.status):
            # the hook may have been corrected
            self._since = now
            self._plans = {}
        if self._stage != "Cleanup" and not self._plans:
            await self._prepare(deleted, now)
        if self._stage in _NAMES and (why := await prune.why_rights_are_gone(deleted.actor)):
            self._cannot_run(why, now)
        return self._plans.get(self._stage or "Cleanup", steps.EMPTY)

    def advance(self, progress: Progress, timeout: str, now: float) -> list[Event]:
        """After a step, go on to the next stage if this one is over. Returns what there is to tell."""
        stage = self._stage
        facts = progress.facts
        self.failure = None
        if stage == "Objects" and not any(entry.leaving for entry in facts.entries.values()):
            self._enter("PostDelete", now)
        elif stage and stage in _NAMES:
            deadline = self._since + times.seconds(timeout)
            problem = _failure(self._plans[stage], facts)
            if problem is None and now >= deadline:
                problem = f"timed out after {timeout}: {_awaited(self._plans[stage], facts)}"
            if progress.wave is None:
                self._events.append(
                    Event(Reason.HOOKS_SUCCEEDED, f"the {_NAMES[stage]} hooks have run", False)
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

    async def _may_begin(self, deleted: Deleted, now: float) -> bool:
        """Whether it is known yet if the hooks are to run. They would harm a set that takes the objects."""
        history = deleted.status.get("history") or []
        if why := delete_hooks.why_not_installed(deleted.entries.values(), history):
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

    async def _prepare(self, deleted: Deleted, now: float) -> None:
        """Make the plans, and enter the first stage that has one and is not over."""
        history = deleted.status.get("history") or []
        # A release that was refused or rolled back is not what runs, and may even be another app's.
        spec_runs = not history or releases.has_succeeded(history) or history[0].get("wrote")
        found = (None if spec_runs else await self._stored(history)) or await deleted.hooks_of_spec()
        if found is None or (not found.manifests and _recorded_hooks(history)):
            found = await self._stored(history)
        if found is None:
            return self._cannot_run("the sources are missing or do not render, and no release is stored", now)
        try:
            pre, post = [
                await found.plan(event, deleted.spec, self._key, deleted.request.uid)
                for event in hooks.DELETE_EVENTS
            ]
        except RenderError as error:
            return self._cannot_run(str(error), now)
        if pre.steps:
            self._plans["PreDelete"] = delete_hooks.sparing_kept(pre, deleted.entries)
        if post.steps:
            self._plans["Objects"] = delete_hooks.before(post)
            self._plans["PostDelete"] = delete_hooks.sparing_kept(post, deleted.entries)
        if self._stage not in self._plans:
            is_early = self._stage in (None, "PreDelete")
            self._enter(next(iter(self._plans), "Cleanup") if is_early else "Cleanup", now)
        return None

    async def _stored(self, history: list[Json]) -> DeleteHooks | None:
        """The hooks of the last good release, if that can be read."""
        good = releases.last_good(history) or {}
        if not (sha256 := good.get("sha256")):
            return None
        try:
            found = await archives.unpack(archives.delete_hooks_of, await self._store.get(self._key, sha256))
        except (ApiError, Damaged, RenderError) as error:
            if isinstance(error, ApiError) and error.code != 403:
                raise
            return None
        # Adding a delete hook starts no release, so the stored release may be older than the hook.
        return None if good.get("hasDeleteHooks") and not found.manifests else found

    def _enter(self, stage: Stage, now: float) -> None:
        self._stage = stage
        self._since = now

    def _cannot_run(self, why: str, now: float) -> None:
        """Give up the hooks. Unless the pre-delete hooks are done, the objects are orphaned."""
        self.must_orphan = self._stage in (None, "PreDelete")
        self._skip(why + (". The objects are kept" if self.must_orphan else ""), now)

    def _skip(self, why: str, now: float) -> None:
        self._warn(Reason.HOOKS_SKIPPED, f"delete hooks are not run: {why}")
        self._enter("Cleanup", now)

    def _warn(self, reason: Reason, message: str) -> None:
        # A namespace that is being deleted takes no Event either.
        log.warning("%s %s: %s", names.SET_KIND, self._key, message)
        self._events.append(Event(reason, message))


def _has_hooks(spec: manifestset.Spec, status: Json) -> bool:
    """Whether a set has delete hooks to run, as far as can be told without its sources."""
    history = status.get("history") or []
    # Release 0.2.0 did not record its hooks, and ran them only where the spec asked.
    may_have_unrecorded = spec.helm_hooks is not None and not releases.has_current_rules(history)
    return "delete" in hooks.enabled_by(spec.helm_hooks) and (may_have_unrecorded or _recorded_hooks(history))


def _recorded_hooks(history: Sequence[Json]) -> bool:
    """Whether the last good release, or a later one, has delete hooks."""
    first = (releases.last_good(history) or {}).get("number", 0)
    return any(each.get("hasDeleteHooks") for each in history if each["number"] >= first)


def _failure(plan: steps.Plan, facts: Facts) -> str | None:
    """What has gone wrong with a hook for good, if anything has."""
    for id_, step in plan.steps.items():
        entry = facts.entries[id_]
        health = facts.health.get(id_)
        if entry.content_hash != step.content_hash:  # it still tells of an earlier object of that name
            continue
        if entry.state == "Failed" and (entry.stalls or entry.reason in _HOPELESS):
            return f"{id_}: {facts.failure(entry)}"
        if entry.state != "Applied" or health is None:
            continue
        # An account that has lost its rights will never see how the hook ends.
        is_hidden = health.state == "Unknown" and "forbidden" in health.message.lower()
        if health.state in ("Failed", "NotFound") or is_hidden:
            return f"{id_}: {health.message or health.state}"
    return None


def _awaited(plan: steps.Plan, facts: Facts) -> str:
    def is_done(id_: ObjectId) -> bool:
        health = facts.health.get(id_)
        return facts.entries[id_].state == "Applied" and health is not None and health.state == "Current"

    return "waiting for " + text.some([str(id_) for id_ in plan.steps if not is_done(id_)], 3, ", ")
