"""Works out, by dry runs alone, how to update a live object so that it ends where a fresh create would.

What the server allocated, what controllers and webhooks set, and what is ignored stay as they are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from applygate.actions import (
    admission,
    adoption,
    extras,
    ignored_fields,
    leftovers,
    merging,
    refusals,
    replicas,
    search,
)
from applygate.actions.actor import Actor
from applygate.actions.extras import Extra
from applygate.actions.trials import Trials
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, names, ownership, text
from applygate.model.fields import ABSENT, Change
from applygate.model.objects import Json
from applygate.plan import steps


class Patch(NamedTuple):
    """The whole object to patch to, and its managedFields."""

    target: Json
    managed: list[Json]


@dataclass(frozen=True)
class Update:
    """The requests that make an update: a patch if one is needed, and then an apply that changes no more."""

    body: Json  # to apply
    result: Json  # the object as it will be
    patch: Patch | None = None
    # Where no apply can take the body: the fields that are to count as applied all the same.
    held: Json | None = None
    stuck: Sequence[Change] = ()  # fields of ours that the server would quietly keep as they are
    advice: Sequence[str] = ()  # about the manifest
    caveats: Sequence[str] = ()  # about what could not be done


@dataclass(frozen=True)
class Blocked:
    """An update that the server refuses in every form."""

    body: Json
    error: ApiError
    by_patch: bool  # see `merging.Unmergeable`
    valid_as_new: bool


class _Edit(NamedTuple):
    """One change to what a plain apply would store."""

    extra: Extra  # the place, and the value that is there
    to: Any = ABSENT  # ABSENT removes it, so that the server works out its default
    fresh: Any = ABSENT  # what a fresh create has there, to set outright if that is not enough
    required: bool = False  # we set this field, so it is a failure if it does not follow
    inherited: bool = False  # another tool or a person set it, so it is worth a word if it has to stay


async def work_out(
    actor: Actor,
    resource: Resource,
    step: steps.Step,
    live: Json,
    remove_additions: bool = False,
    is_known: Callable[[ApiError], bool] = lambda error: False,
) -> Update | Blocked:
    """Plan one update. `is_known` recognises a refusal that has been looked into before."""
    manager, trials = actor.manager, Trials(actor, resource, live)
    step, advice = await replicas.leave_to_autoscaler(actor, step, live)
    body = ignored_fields.body_for(step, live, manager)
    last_version = (fields.applied_entry(live, manager) or {}).get("apiVersion", step.api_version)
    last_resource = await actor.cluster.catalog.resolve(last_version, resource.kind)
    merged = await merging.merge(trials, body, manager, is_known, retired=last_resource is None)
    if isinstance(merged, merging.Unmergeable):
        return Blocked(body, merged.error, merged.by_patch, trials.is_valid_as_new)

    tools = adoption.earlier_tools(live, merged.body, manager)
    earlier = [each for each in managers.entries(live) if adoption.is_earlier(each, tools, manager)]
    edits, caveats = await _edits(trials, step, merged, tools, earlier, manager, remove_additions)
    if last_resource and last_resource != resource:
        edits += map(
            _Edit, await leftovers.of_another_version(actor, last_resource, merged.result, merged.body)
        )
    result = await _follow(trials, merged.result, edits)
    unmoved = [
        each for each in edits if _value(each, merged.result, result) == _value(each, merged.result, live)
    ]
    if left := [each for each in unmoved if each.inherited and each.extra.path[0] != "metadata"]:
        paths = text.some([fields.spell(each.extra.path) for each in left], 4, ", ")
        caveats.append(f"the manifest lacks {paths}, which cannot be removed and stays as it is")
    stuck = [each for each in unmoved if each.required]
    if any(each.to is not ABSENT for each in stuck) and await admission.may_mutate_updates(actor, resource):
        stuck = [each for each in stuck if each.to is ABSENT]

    held = None
    if merged.refusal and refusals.is_unappliable(merged.refusal):
        advice.append(refusals.describe_unappliable(merged.refusal))
        fresh = await trials.fresh(merged.body)
        sources = [] if isinstance(fresh, ApiError) else managers.entries(fresh)
        ours = [each for each in managers.entries(result) if each.get("manager") in tools]
        held = managers.union(managers.fields_of(each, live) for each in sources or ours)
    return Update(
        body=merged.body,
        result=result,
        patch=_patch(trials, merged, result, tools, manager),
        held=held,
        stuck=[Change(each.extra.path, each.extra.path, each.extra.value, each.to) for each in stuck],
        advice=advice,
        caveats=caveats,
    )


async def _edits(
    trials: Trials,
    step: steps.Step,
    merged: merging.Merged,
    tools: set[str],
    earlier: Sequence[Json],
    manager: str,
    remove_additions: bool,
) -> tuple[list[_Edit], list[str]]:
    """All that must change beyond a plain apply, and a caveat if that could not be found out."""
    result, body = merged.result, merged.body
    every = extras.find(result, body, manager)
    found = extras.changeable(step, result, every)
    rival_marks = {("metadata", each.section, each.key) for each in ownership.rivals(trials.live)}

    def is_dropped(extra: Extra) -> bool:
        return adoption.is_inherited(extra, tools, manager) or (
            remove_additions and extras.is_addition(step, extra)
        )

    dropped = extras.with_their_defaults(found, is_dropped)
    dropped = [each for each in dropped if each.path not in rival_marks]
    roots = {each.path for each in dropped}
    unheld = [
        each
        for each in found
        if not each.holders and each.path[0] != "metadata" and each.path[: each.depth] not in roots
    ]
    unmet = leftovers.unmet(result, body)
    edits = [_Edit(each) for each in every if each.path in rival_marks]
    if not unheld and not unmet and all(each.path[0] == "metadata" for each in dropped):
        return edits + [_Edit(each, inherited=True) for each in dropped], []

    fresh = await trials.fresh(body)
    if isinstance(fresh, ApiError):
        words = "it could not be compared with a new object, so defaults of an earlier manifest may be left"
        return edits + [_Edit(each) for each in dropped], [f"{words}: {fresh.message}"]
    for extra in dropped:
        value, wanted = (leftovers.value_at(extra.path, result, each) for each in (result, fresh))
        if value != wanted:
            edits.append(_Edit(extra._replace(value=value), fresh=wanted, inherited=True))
    for each in await leftovers.find(trials, result, fresh, unheld, earlier, manager):
        edits.append(_Edit(each.extra, fresh=each.fresh, required=each.was_ours))
    for change in unmet:
        wanted = leftovers.value_at(change.new_path, body, fresh)
        # Any other difference is the server's own spelling.
        if wanted == change.new or (change.old is ABSENT and wanted is not ABSENT):
            place = Extra(change.old_path, change.old, len(change.old_path))
            edits.append(_Edit(place, to=change.new, required=wanted == change.new))
    return edits, []


async def _follow(trials: Trials, merged: Json, edits: list[_Edit]) -> Json:
    """The object with all the edits that the server lets through."""
    result = await _with_most(trials, merged, edits)
    # Some fields keep their value when they are left out of an update, and follow only when they are set.
    outright = [
        each._replace(to=each.fresh)
        if each.fresh is not ABSENT
        and _value(each, merged, result) == each.extra.value
        and trials.may_copy(each.extra.path, each.fresh)
        else each
        for each in edits
    ]
    return result if outright == edits else await _with_most(trials, merged, outright)


async def _with_most(trials: Trials, merged: Json, edits: list[_Edit]) -> Json:
    """The object with these edits, less the fewest that must be held back for it to be accepted."""
    results = {frozenset(each.extra.path for each in edits): merged}

    async def passes(held_back: list[_Edit]) -> bool:
        paths = frozenset(each.extra.path for each in held_back)
        if paths not in results:
            made = [each for each in edits if each.extra.path not in paths]
            target = fields.edited(
                merged, [(each.extra.path, each.to) for each in made if each.to is not ABSENT]
            )
            found = await trials.rewrite(
                extras.without(target, [each.extra for each in made if each.to is ABSENT])
            )
            if isinstance(found, ApiError):
                return False
            results[paths] = found
        return True

    held_back = [] if await passes([]) else await search.fewest(edits, passes, trials.can_ask)
    return results[frozenset(each.extra.path for each in held_back)] if await passes(held_back) else merged


def _value(edit: _Edit, merged: Json, other: Json) -> Any:
    return leftovers.value_at(edit.extra.path, merged, other)


def _patch(
    trials: Trials, merged: merging.Merged, result: Json, tools: set[str], manager: str
) -> Patch | None:
    """The patch to make, which also takes earlier tools out of managedFields. None if an apply will do."""
    live = trials.live
    entries = [
        managers.without(each, live, merged.given_up) if extras.is_our_apply(each, manager) else each
        for each in trials.managed
        if not adoption.is_earlier(each, tools, manager)
    ]
    if not entries and managers.entries(live) + managers.entries(merged.result):
        # The server reads an empty list as no change, and makes up a manager for an object that has none.
        label: Json = {"f:metadata": {"f:labels": {f"f:{names.OWNER}": {}}}}
        entries = adoption.with_ours([], live["apiVersion"], manager, label)
    apply_suffices = merged.refusal is None and fields.authored(result) == fields.authored(merged.result)
    if apply_suffices and entries == managers.entries(live):
        return None
    return Patch(live if apply_suffices else result, entries)
