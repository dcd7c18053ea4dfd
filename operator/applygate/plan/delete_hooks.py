"""The plans that a set with delete hooks goes through on its way out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from applygate.model import inventory, manifestset, names
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.plan import hooks, preparing, releases, rendering, steps
from applygate.render.manifests import Manifest

WAITING = replace(steps.EMPTY, is_idle=lambda entry: True)  # applies nothing, and removes nothing


class DeleteHooks(NamedTuple):
    """A release's pre-delete and post-delete hooks, and the resource names of their kinds."""

    manifests: Sequence[Manifest]
    plurals: Mapping[tuple[str, str], str]

    async def plan(self, event: hooks.Event, spec: manifestset.Spec, key: names.Key, uid: str) -> steps.Plan:
        """The plan that runs the hooks of one event, and leaves all else alone. Raises RenderError."""
        # The mark tells this run from that of another event, and from that of an earlier set of this name.
        stamp = preparing.Stamp(key, f"{event}.{uid}", None, event)
        await rendering.stage(hooks.refuse_twins, self.manifests, [event], ())
        made = await rendering.stage(preparing.make, self.manifests, spec, stamp, self.plurals)
        return replace(made, is_idle=WAITING.is_idle)


def why_not_installed(entries: Collection[Entry], history: Sequence[Json]) -> str | None:
    """Say why a set has no installation of its own for delete hooks to act on. None if it has one.

    A hook finds its targets by name, so a chart's uninstall Job would remove what Helm or another set runs.
    """
    applied = [each for each in entries if not each.foreign and (each.fields_hash or each.state == "Applied")]
    # A run with --no-wait leaves no success in the history, only in the inventory.
    if releases.last_good(history) or any(not each.new for each in applied):
        return None
    for entry in entries:
        if entry.reason == Reason.OWNED_BY_OTHER:
            return f"no release has succeeded, and {entry.id} belongs to someone else"
    has_objects = any(each.order.phase == 0 for each in applied)
    return None if has_objects else "the set has applied nothing of its own, hooks aside"


def sparing_kept(plan: steps.Plan, entries: Mapping[ObjectId, Entry]) -> steps.Plan:
    """The plan without the hooks that would replace an object which is to outlive the set."""
    spared = {id_ for id_ in plan.steps if id_ in entries and _outlives(entries[id_])}
    rest: dict[ObjectId, steps.Step] = {}
    passed_on: dict[ObjectId, tuple[ObjectId, ...]] = {}  # what each spared hook would have waited for
    for id_, step in plan.steps.items():  # what a step needs comes before it
        needs = tuple(dict.fromkeys(each for need in step.needs for each in passed_on.get(need, (need,))))
        if id_ in spared:
            passed_on[id_] = needs
        else:
            rest[id_] = replace(step, needs=needs)
    return replace(plan, steps=rest)


def before(post_delete: steps.Plan) -> steps.Plan:
    """The plan that removes the set's objects, but for those that its post-delete hooks may still need.

    Those are their Namespaces and CRDs, and earlier hooks such as accounts, which Helm leaves too.
    """

    def is_idle(entry: Entry) -> bool:
        supports = entry.order.phase != 0 and entry.id.group_kind not in steps.RUN_KINDS
        to_spare = entry.id in post_delete.steps and _outlives(entry)
        return supports or to_spare or post_delete.lives_in(entry.id)

    return replace(steps.EMPTY, is_idle=is_idle)


def _outlives(entry: Entry) -> bool:
    return (entry.keep or entry.foreign) and entry.order.phase < inventory.PRE_DELETE
