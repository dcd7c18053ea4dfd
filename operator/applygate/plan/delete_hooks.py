"""Plans the stages of deleting a set that has pre-delete or post-delete hooks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from applygate.model import inventory, manifestset, names
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.plan import hooks, preparing, rendering, steps
from applygate.plan.releases import History
from applygate.render.manifests import Manifest

Stage = Literal["PreDelete", "Objects", "PostDelete", "Cleanup"]
WAITING = replace(steps.EMPTY, is_idle=lambda entry: True)  # applies nothing, and removes nothing


class DeleteHooks(NamedTuple):
    """A release's pre-delete and post-delete hooks, and the plural resource names of their kinds."""

    manifests: Sequence[Manifest]
    plurals: Mapping[tuple[str, str], str]

    async def plan_stages(
        self, spec: manifestset.Spec, key: names.Key, uid: str, entries: Mapping[ObjectId, Entry]
    ) -> dict[Stage, steps.Plan]:
        """Return the plans of the stages before Cleanup that have work to do, in order.

        Raises RenderError.
        """
        pre = await self._plan("PreDelete", spec, key, uid)
        post = await self._plan("PostDelete", spec, key, uid)
        plans: dict[Stage, steps.Plan] = {}
        if pre.steps:
            plans["PreDelete"] = _sparing_kept(pre, entries)
        if post.steps:
            plans["Objects"] = _before(post)
            plans["PostDelete"] = _sparing_kept(post, entries)
        return plans

    async def _plan(self, event: hooks.Event, spec: manifestset.Spec, key: names.Key, uid: str) -> steps.Plan:
        """Return the plan that runs the hooks of one event, and leaves all other objects alone."""
        # The mark differs from that of the other event, and from that of an earlier set of the same name.
        stamp = preparing.Stamp(key, f"{event}.{uid}", None, event)
        await rendering.stage(hooks.refuse_twins, self.manifests, [event], ())
        made = await rendering.stage(preparing.make, self.manifests, spec, stamp, self.plurals)
        return replace(made, is_idle=WAITING.is_idle)


def why_not_installed(entries: Collection[Entry], history: History) -> str | None:
    """Explain why a set has installed nothing for delete hooks to act on. Returns None if the set has.

    A hook finds its targets by name, so a chart's uninstall Job would remove what Helm or another set runs.
    """
    applied = [each for each in entries if each.was_applied and not each.foreign]
    # A run with --no-wait leaves no success in the history, only in the inventory.
    if history.last_good or any(not each.new for each in applied):
        return None
    for entry in entries:
        if entry.reason == Reason.OWNED_BY_OTHER:
            return f"no release has succeeded, and {entry.id} belongs to someone else"
    has_objects = any(each.order.phase == 0 for each in applied)
    return None if has_objects else "the set has applied nothing of its own, hooks aside"


def _sparing_kept(plan: steps.Plan, entries: Mapping[ObjectId, Entry]) -> steps.Plan:
    """Return the plan without the hooks that would replace an object which must outlive the set."""
    spared = {id_ for id_ in plan.steps if id_ in entries and _outlives(entries[id_])}
    rest: dict[ObjectId, steps.Step] = {}
    passed_on: dict[ObjectId, tuple[ObjectId, ...]] = {}  # the dependencies of each hook that is left out
    for id_, step in plan.steps.items():  # a step's dependencies come before the step
        needs = tuple(dict.fromkeys(each for need in step.needs for each in passed_on.get(need, (need,))))
        if id_ in spared:
            passed_on[id_] = needs
        else:
            rest[id_] = replace(step, needs=needs)
    return replace(plan, steps=rest)


def _before(post_delete: steps.Plan) -> steps.Plan:
    """Return the plan that removes the set's objects, except those that the post-delete hooks may need.

    These are the hooks' Namespaces and CRDs, and earlier hooks such as ServiceAccounts, which
    Helm also leaves.
    """

    def is_idle(entry: Entry) -> bool:
        supports = entry.order.phase != 0 and entry.id.group_kind not in steps.RUN_KINDS
        to_spare = entry.id in post_delete.steps and _outlives(entry)
        return supports or to_spare or post_delete.lives_in(entry.id)

    return replace(steps.EMPTY, is_idle=is_idle)


def _outlives(entry: Entry) -> bool:
    return (entry.keep or entry.foreign) and entry.order.phase < inventory.PRE_DELETE
