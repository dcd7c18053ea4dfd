"""Reduces an earlier release's plan to what may be applied in a rollback, or to repair drift."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from applygate.model import names, objects, text
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.plan import steps

# A Job must not run again or be cut short, a gate has already opened, and an older CRD may drop stored
# fields.
_UNTOUCHED = {objects.JOB, objects.CRD, (names.GROUP, names.GATE_KIND)}
UNTOUCHED_KINDS = {kind for _, kind in _UNTOUCHED}
_HOLD_DATA = {objects.SECRET, ("apps", "StatefulSet")}
_MOST_NAMED = 20


def is_left_alone(entry: Entry) -> bool:
    """Return whether no rollback writes or prunes an object: a Job, a hook, a gate or a CRD."""
    return entry.id.group_kind in _UNTOUCHED or entry.order.phase != 0


def for_rollback(plan: steps.Plan, entries: Mapping[ObjectId, Entry], automatic: bool) -> steps.Plan:
    """Return the plan that rolls the objects in `entries` back to `plan`.

    Jobs, hooks, gates and CRDs stay as they are, and nothing is recreated. An `automatic` rollback also
    leaves the objects that only a later release had, if they may hold data.
    """

    def is_idle(entry: Entry) -> bool:
        if entry.adopted and entry.id not in plan.steps and not plan.is_idle(entry):
            return False  # orphan the object, so that no later release deletes it
        untouched = entry.id in plan.steps or is_left_alone(entry)
        holds_data = entry.id.group_kind in _HOLD_DATA or not steps.is_built_in(entry.id.group)
        return untouched or plan.is_idle(entry) or (automatic and holds_data)

    cut = _only(plan, lambda step: not _is_untouched(step), is_idle)
    # Deleting a Namespace would delete the objects that are left in the Namespace.
    left_in = {id_.namespace for id_, entry in entries.items() if id_ not in cut.steps and is_idle(entry)}
    return replace(cut, homes=cut.homes | {ObjectId(*objects.NAMESPACE, "", name) for name in left_in})


def effects(plan: steps.Plan, entries: Mapping[ObjectId, Entry]) -> str:
    """Say which Secrets a rollback to `plan` changes back, and which CRDs it leaves. May be empty."""
    differing = [
        id_
        for id_ in {**plan.steps, **entries}
        if id_ not in plan.steps
        or id_ not in entries
        or entries[id_].content_hash != plan.steps[id_].content_hash
    ]
    restored = [id_ for id_ in differing if id_ in plan.steps and not _is_untouched(plan.steps[id_])]
    secrets = [f"{id_.namespace}/{id_.name}" for id_ in restored if id_.group_kind == objects.SECRET]
    crds = [id_.name for id_ in differing if id_.group_kind == objects.CRD]
    sentences = []
    if secrets:
        sentences.append(
            f"These Secrets get their earlier values back: {text.some(secrets, _MOST_NAMED, ', ')}"
        )
    if crds:
        sentences.append(f"These CRDs are left as they are: {text.some(crds, _MOST_NAMED, ', ')}")
    if not restored and all(id_ in plan.steps or id_.group_kind in _UNTOUCHED for id_ in differing):
        sentences.append("The rollback changes no object")
    return ". ".join(sentences)


def for_repair(plan: steps.Plan, entries: Mapping[ObjectId, Entry]) -> steps.Plan:
    """Return a plan that repairs only the objects that were last applied exactly as `plan` has them."""

    def is_as_planned(step: steps.Step) -> bool:
        return step.id in entries and entries[step.id].content_hash == step.content_hash

    return _only(
        plan, lambda step: is_as_planned(step) and not _runs_once(step), lambda entry: not entry.leaving
    )


def _is_untouched(step: steps.Step) -> bool:
    return step.id.group_kind in _UNTOUCHED or _runs_once(step)


def _runs_once(step: steps.Step) -> bool:
    """Return whether a step is a hook, a Job, or a Pod that runs to completion."""
    if step.id.group_kind == objects.POD and not step.rerun:
        return objects.dig(step.body, "spec", "restartPolicy") not in (None, "Always")
    return step.id.group_kind in steps.RUN_KINDS or step.order.phase != 0


def _only(
    plan: steps.Plan, is_wanted: Callable[[steps.Step], bool], is_idle: Callable[[Entry], bool]
) -> steps.Plan:
    """Return the plan with only the wanted steps, which then depend on no other step and
    are never recreated.
    """
    wanted = {id_: step for id_, step in plan.steps.items() if is_wanted(step)}
    distinct = {id(step.needs): step.needs for step in wanted.values()}  # many steps share one tuple
    needs = {key: tuple(filter(wanted.__contains__, each)) for key, each in distinct.items()}
    cut = {
        id_: replace(step, on_immutable="Fail", needs=needs[id(step.needs)]) for id_, step in wanted.items()
    }
    return replace(plan, steps=cut, warnings=(), is_idle=is_idle, stands_in=True)
