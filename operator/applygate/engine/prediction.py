"""Read-only uses of the engine's rules: the prediction of `diff`, and the observation of `status --set`.

Each object is predicted as if its turn had come: no wave and no prune waits for health.
"""

import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import replace

from applygate.actions import decide, preview, prune_hints
from applygate.actions.actor import Actor
from applygate.actions.decide import Action, Mode
from applygate.actions.lists import Lists
from applygate.actions.outcomes import ApplyError
from applygate.actions.preview import Preview
from applygate.checks import evaluate, expression
from applygate.checks.health import STATUSLESS, Health
from applygate.engine import drift, prune_limit, reapply, removals
from applygate.engine.contract import Facts, NewAttempt, Policy, Stored
from applygate.engine.engine import Environment
from applygate.engine.health import excused
from applygate.engine.ledger import Ledger
from applygate.model import limiter, names
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.observe import cache, runs
from applygate.plan import steps
from applygate.probes import health as probe_health

_CHANGED = "it has been changed since it was applied"

# Returns an object's Namespace and CRD, if they are not in the plan but will exist before the object.
Promised = Callable[[ObjectId], Collection[ObjectId]]


class Prediction:
    """Predicts one attempt at a plan."""

    def __init__(
        self,
        actor: Actor,
        stored: Stored,
        plan: steps.Plan,
        policy: Policy,
        attempt: NewAttempt,
        promised: Promised = lambda id_: (),
    ) -> None:
        self._actor = actor
        self._plan = plan
        self._policy = policy
        self._attempt = attempt._replace(repair_drift=attempt.repair_drift or stored.restored)
        self._promised = promised
        self._endings = stored.endings
        ledger = Ledger(stored.entries, stored.failures)
        ledger.follow(plan)
        self._entries = ledger.entries
        self._left = [entry for entry in ledger.entries.values() if entry.leaving]
        self._coming = set(plan.steps)  # the objects that would be written
        self._lists = Lists()

    async def run(self) -> dict[ObjectId, Preview]:
        """Return a preview of each object of the plan, and then of each object that has left the plan."""
        # Namespaces and CRDs go first. A dry run may fail for want of one, but only if that one would change.
        found = await self._each(self._planned, (id_ for id_ in self._plan.steps if steps.tier(id_) == 0))
        self._coming -= {id_ for id_, each in found.items() if each.action == Action.NOTHING}
        found |= await self._each(self._planned, (id_ for id_ in self._plan.steps if id_ not in found))
        found |= await self._each(self._leaving, (entry.id for entry in self._left))
        counted = prune_limit.counted(self._entries, self._plan, self._policy)
        to_delete = [each.id for each in counted if found[each.id].action == Action.PRUNE]
        if why := prune_limit.refusal(len(to_delete), self._entries, self._plan, self._policy):
            refused = ApplyError(Reason.TOO_MANY_DELETIONS, why)
            found |= {id_: replace(found[id_], action=Action.REFUSE, refused=refused) for id_ in to_delete}
        return found

    async def _each(
        self, predict_one: Callable[[ObjectId], Awaitable[Preview]], ids: Iterable[ObjectId]
    ) -> dict[ObjectId, Preview]:
        keys = list(ids)
        return dict(zip(keys, await limiter.map_concurrently(predict_one, keys), strict=True))

    async def _leaving(self, id_: ObjectId) -> Preview:
        mode = Mode.DELETE if self._policy.prune else Mode.ORPHAN
        removal = removals.removal_of(
            self._entries[id_], mode, self._plan, final=False, due_since=0, lists=self._lists
        )
        return await preview.preview_removal(self._actor, removal)

    async def _planned(self, id_: ObjectId) -> Preview:
        entry = self._entries[id_]
        step = self._plan.steps[id_]
        policy = self._policy
        found = await self._preview(step, entry.redo)
        may_have_run = entry.create_time and time.time() >= entry.create_time + (step.ttl or 0)
        if may_have_run and found.live is None and not self._attempt.rerun_removed:
            return Preview(Action.NOTHING)
        if entry.state != "Applied":
            return found

        live = cache.summarise(found.live) if found.live else None
        ours = live if live and live.owner == self._actor.owner else None
        ending = (ours and ours.finished) or self._endings.get(id_)
        is_over = bool(runs.health_if_over(entry, step, ours, ending))
        suspect = live is None if entry.foreign else drift.is_suspect(entry, step, live, self._actor.owner)
        # An object that is being deleted counts as drifted as soon as it is gone.
        suspect = not is_over and (suspect or bool(live and live.deleting))
        has_failed = bool(ours and found.live and decide.is_our_run(entry) and _has_failed(step, found.live))
        seen = reapply.Observation(suspect, is_over, ending, has_failed)
        match reapply.decide_for(entry, step, seen, self._attempt):
            case "Rerun" if ours:
                return await self._preview(step, decide.run_id(ours.uid))
            case "Rerun" | "Apply":
                return found
        if is_over:
            return Preview(Action.NOTHING)
        if (suspect and policy.drift == "Repair") or found.action == Action.NOTHING:
            return found
        if live and live.by_hand and policy.removes_additions and found.action == Action.UPDATE:
            return found
        if suspect:
            note = f"it has drifted, and stays so while drift.mode is {policy.drift}"
            return replace(found, action=Action.HOLD, refused=None, note=note)
        if found.action == Action.UPDATE:
            return replace(found, action=Action.HOLD, note="it is written when its manifest next changes")
        return Preview(Action.NOTHING, found.live, found.live)

    async def _preview(self, step: steps.Step, redo: str) -> Preview:
        entry = self._entries[step.id]
        attempt = decide.Attempt(
            step,
            redo=redo,
            remove_additions=self._policy.removes_additions,
            planned=self._plan.steps,
            lists=self._lists,
            had_zero_replicas=entry.zero_replicas if entry.fields_hash else None,
        )
        found = await preview.preview(self._actor, attempt, self._coming, self._promised(step.id))
        if found.refused and found.action == Action.REFUSE:
            return replace(
                found, refused=await prune_hints.explain(self._actor, step, found.refused, self._left)
            )
        return found


def _has_failed(step: steps.Step, live: Json) -> bool:
    """Return whether a live Job or Pod has the health Failed, by the step's own check if it has one."""
    check = expression.parse(step.check.for_) if step.check else probe_health.HEALTHY
    fail_when = expression.parse(step.check.fail_when) if step.check and step.check.fail_when else None
    health = probe_health.judge(check, fail_when, live, evaluate.CheckContext(time.time())).health
    return health.state == "Failed" and not step.skip_health


class _NoListener:
    """The listener of an observer that is refreshed only once."""

    def lists(self, id_: ObjectId) -> bool:
        return False

    def wake(self) -> None: ...
    def on_object(self, id_: ObjectId, matters: bool) -> None: ...
    def on_kinds(self, ids: list[ObjectId]) -> None: ...


async def observe(
    environment: Environment,
    key: names.Key,
    stored: Stored,
    planned: dict[ObjectId, steps.Step],
    succeeded: bool,
) -> Facts:
    """Return the current state of a stored inventory's objects, whose manifests are not at hand."""
    ledger = Ledger(stored.entries, stored.failures)
    observer = environment.observer(key, _NoListener(), stored.endings)
    try:
        await observer.refresh(environment.account, ledger.entries, {}, planned, time.time())
        changed = [
            id_
            for id_, step in planned.items()
            if not step.if_absent and _is_changed(ledger.entries[id_], observer.objects.get(id_))
        ]
        health = dict(observer.health) | excused(observer.health, ledger.entries, succeeded)
        unserved = observer.unserved
    finally:
        observer.close()
    if not succeeded:  # as in `ReleaseHealth`, health counts only for the content that was applied
        health |= dict.fromkeys(changed, Health("InProgress", _CHANGED))
    drifts = dict.fromkeys(changed, _CHANGED)
    return Facts(ledger.entries, ledger.refusals, ledger.since, {}, health, drifts, unserved, by_command=True)


def _is_changed(entry: Entry, live: cache.Summary | None) -> bool:
    if entry.state != "Applied" or live is None:
        return False
    # Only the metadata of these kinds is cached, so without the manifest any write would look like drift.
    if entry.id.group_kind in STATUSLESS:
        return live.fields_hash != entry.fields_hash
    return drift.is_changed(entry, live)
