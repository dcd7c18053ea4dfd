"""Takes a set that is being deleted through its delete hooks. No hook can keep it from going."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Literal

from applygate.engine.contract import Facts, Progress
from applygate.kube import resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import manifestset, names, text, times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event, is_restored
from applygate.plan import archives, delete_hooks, hooks, releases, steps
from applygate.plan.delete_hooks import DeleteHooks
from applygate.render.errors import RenderError
from applygate.sets.rollback.store import Damaged, ReleaseStore

log = logging.getLogger(__name__)
Stage = Literal["PreDelete", "Objects", "PostDelete", "Cleanup"]
_NAMES = {"PreDelete": "pre-delete", "PostDelete": "post-delete"}
_POLL_SECONDS = 2.0  # no watch tells us that the namespace is being deleted
_HOPELESS = (Reason.NAMESPACE_NOT_FOUND, Reason.UNKNOWN_KIND)
# Gives the delete hooks of the spec, if it renders or has rendered.
OfSpec = Callable[[], Awaitable[DeleteHooks | None]]


class Deletion:
    """Chooses the plan for each pass of a set that is being deleted, and keeps its stage in the status."""

    def __init__(self, cluster: Cluster, store: ReleaseStore, key: names.Key, uid: str, status: Json) -> None:
        self._cluster, self._store, self._key, self._uid = cluster, store, key, uid
        stored = {} if is_restored(uid, status) else status.get("deletion") or {}
        self._stage: Stage | None = stored.get("stage")  # None unless delete hooks are involved
        self._since = times.parse(stored.get("since")) or 0.0
        self._plans: dict[Stage, steps.Plan] = {}  # of the stages that have work to do
        self._deadline = 0.0  # of this stage
        self._events: list[Event] = []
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
        return self._stage in (None, "Cleanup")

    async def plan(
        self,
        spec: manifestset.Spec,
        status: Json,
        entries: Mapping[ObjectId, Entry],
        orphaning: bool,
        of_spec: OfSpec,
        now: float,
    ) -> steps.Plan:
        """The plan for this pass: some hooks, or none, which has objects removed. If it raises, ask again."""
        if orphaning or spec.deletion_policy == "Orphan" or "delete" not in (spec.helm_hooks or ()):
            if not self.is_last_stage:
                self._enter("Cleanup", now)
            return steps.EMPTY
        if self._stage != "Cleanup" and not self._plans:
            await self._prepare(spec, status, entries, of_spec, now)
        if self._stage in _NAMES and await self._is_namespace_going():
            self._skip(f"the namespace {self._key.namespace} is being deleted, and takes no new object", now)
        self._deadline = self._since + times.seconds(spec.timeout)
        return self._plans.get(self._stage or "Cleanup", steps.EMPTY)

    def advance(self, progress: Progress, timeout: str, now: float) -> list[Event]:
        """After a step, go on to the next stage if this one is over. Returns what there is to tell."""
        stage, facts, self.again_at = self._stage, progress.facts, None
        if stage == "Objects" and not any(entry.leaving for entry in facts.entries.values()):
            self._enter("PostDelete", now)
        elif stage and stage in _NAMES:
            problem = _failure(self._plans[stage], facts)
            if progress.wave is None:
                self._events.append(
                    Event(Reason.HOOKS_SUCCEEDED, f"the {_NAMES[stage]} hooks have run", False)
                )
            elif problem or now >= self._deadline:
                problem = problem or f"timed out after {timeout}: {_awaited(self._plans[stage], facts)}"
                self._warn(
                    Reason.HOOK_FAILED, f"the deletion goes on without its {_NAMES[stage]} hooks: {problem}"
                )
            else:
                self.again_at = min(self._deadline, now + _POLL_SECONDS)
            if self.again_at is None:
                self._enter(
                    "Objects" if stage == "PreDelete" and "Objects" in self._plans else "Cleanup", now
                )
        if self._stage != stage:
            self.again_at = now
        events, self._events = self._events, []
        return events

    async def _prepare(
        self,
        spec: manifestset.Spec,
        status: Json,
        entries: Mapping[ObjectId, Entry],
        of_spec: OfSpec,
        now: float,
    ) -> None:
        """Make the plans, and enter the first stage that has one and is not over."""
        history = status.get("history") or []
        # Its hooks would clean up after whoever does own those objects.
        applied = any(each.fields_hash or each.state == "Applied" for each in entries.values())
        if self._stage is None and not (applied or releases.last_good(history)):
            return self._skip("the set has applied nothing", now)
        rolled_back = bool(history) and "rolledBackTo" in history[0] and not history[0].get("wrote")
        found = (await self._stored(history) if rolled_back else None) or await of_spec()
        if (found := found or await self._stored(history)) is None:
            return self._skip("the sources are missing or do not render, and no release is stored", now)
        try:
            pre, post = [await found.plan(event, spec, self._key, self._uid) for event in hooks.DELETE_EVENTS]
        except RenderError as error:
            return self._skip(str(error), now)
        if pre.steps:
            self._plans["PreDelete"] = delete_hooks.sparing_kept(pre, entries)
        if post.steps:
            self._plans["Objects"] = delete_hooks.before(post)
            self._plans["PostDelete"] = delete_hooks.sparing_kept(post, entries)
        if self._stage not in self._plans:
            is_early = self._stage in (None, "PreDelete")
            self._enter(next(iter(self._plans), "Cleanup") if is_early else "Cleanup", now)
        return None

    async def _stored(self, history: list[Json]) -> DeleteHooks | None:
        """The hooks of the last good release, if that can be read."""
        if not (sha256 := (releases.last_good(history) or {}).get("sha256")):
            return None
        try:
            return await archives.unpack(archives.delete_hooks_of, await self._store.get(self._key, sha256))
        except (ApiError, Damaged, RenderError) as error:
            if isinstance(error, ApiError) and error.code != 403:
                raise
            return None

    async def _is_namespace_going(self) -> bool:
        try:
            found = await self._cluster.own.get(resources.NAMESPACES, "", self._key.namespace, brief=True)
        except ApiError as error:
            if error.code != 403:
                raise
            return False  # the hook's own refusal will tell
        return found is None or "deletionTimestamp" in found["metadata"]

    def _enter(self, stage: Stage, now: float) -> None:
        self._stage, self._since = stage, now

    def _skip(self, why: str, now: float) -> None:
        self._warn(Reason.HOOKS_SKIPPED, f"delete hooks are not run: {why}")
        self._enter("Cleanup", now)

    def _warn(self, reason: Reason, message: str) -> None:
        # A namespace that is being deleted takes no Event either.
        log.warning("%s %s: %s", names.SET_KIND, self._key, message)
        self._events.append(Event(reason, message))


def _failure(plan: steps.Plan, facts: Facts) -> str | None:
    """What has gone wrong with a hook for good, if anything has."""
    for id_, step in plan.steps.items():
        entry, health = facts.entries[id_], facts.health.get(id_)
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
