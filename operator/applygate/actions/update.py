"""Works out, by dry runs alone, how to update a live object so that it ends where a fresh create would.

What the server allocated, what controllers and webhooks set, and what is ignored stay as they are.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from applygate.actions import (
    admission,
    adoption,
    edits,
    ignored_fields,
    leftovers,
    merging,
    refusals,
    replicas,
)
from applygate.actions.actor import Actor
from applygate.actions.computing import compute
from applygate.actions.trials import Trials
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, names, text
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
    held: Json | None = None  # the fields to count as applied, if no apply passes even after the patch
    appliable: bool = True  # otherwise it is known that none would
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
    body = await compute(ignored_fields.body_for, step, live, manager)
    last_version = (fields.applied_entry(live, manager) or {}).get("apiVersion", step.api_version)
    last_resource = await actor.cluster.catalog.resolve(last_version, resource.kind)
    merged = await merging.merge(trials, body, manager, is_known, retired=last_resource is None)
    if isinstance(merged, merging.Unmergeable):
        return Blocked(body, merged.error, merged.by_patch, trials.is_valid_as_new)

    tools = await compute(adoption.earlier_tools, live, merged.body, manager)
    base = merged.result
    if last_resource and last_resource != resource:
        base = await leftovers.without_old_version(actor, trials, last_resource, base, merged.body)
    wanted, uncompared = await edits.find(trials, step, base, merged.body, tools, manager, remove_additions)
    result = await edits.make(trials, base, wanted)
    unmoved = await compute(_unmoved, wanted, base, live, result) if wanted else []
    unappliable = merged.refusal if merged.refusal and refusals.is_unappliable(merged.refusal) else None
    return Update(
        body=merged.body,
        result=result,
        patch=await compute(_patch, live, trials.managed, merged, result, tools, manager),
        held=await _held(trials, merged.body, result, tools) if merged.refusal else None,
        appliable=unappliable is None,
        stuck=await _stuck(actor, resource, unmoved),
        advice=advice + ([refusals.describe_unappliable(unappliable)] if unappliable else []),
        caveats=list(_caveats(uncompared, unmoved)),
    )


def _unmoved(wanted: Sequence[edits.Edit], base: Json, live: Json, result: Json) -> list[edits.Edit]:
    """The edits whose fields are in the result as they are in the live object."""
    return [each for each in wanted if each.value_in(result, base) == each.value_in(live, base)]


async def _stuck(actor: Actor, resource: Resource, unmoved: Sequence[edits.Edit]) -> list[Change]:
    """The fields of ours that did not follow. One that the manifest sets may be a webhook's to overrule."""
    stuck = [each for each in unmoved if each.required]
    if any(each.to is not ABSENT for each in stuck) and await admission.may_mutate_updates(actor, resource):
        stuck = [each for each in stuck if each.to is ABSENT]
    return [Change(each.extra.path, each.extra.path, each.extra.value, each.to) for each in stuck]


def _caveats(uncompared: ApiError | None, unmoved: Sequence[edits.Edit]) -> Iterator[str]:
    if uncompared:
        words = "it could not be compared with a new object, so defaults of an earlier manifest may be left"
        yield f"{words}: {uncompared.message}"
    if left := [fields.spell(each.extra.path) for each in unmoved if each.inherited]:
        yield f"the manifest lacks {text.some(left, 4, ', ')}, which cannot be removed and stays as it is"


async def _held(trials: Trials, body: Json, result: Json, tools: set[str]) -> Json:
    """The fields that a create of the manifest would hold, or else those that we and earlier tools wrote."""
    fresh = await trials.fresh(body)
    written = [each for each in managers.entries(result) if each.get("manager") in tools]
    entries = written if isinstance(fresh, ApiError) else managers.entries(fresh)
    return managers.union(managers.fields_of(each, result) for each in entries)


def _patch(
    live: Json, managed: list[Json], merged: merging.Merged, result: Json, tools: set[str], manager: str
) -> Patch | None:
    """The patch to make, which also takes earlier tools out of managedFields. None if an apply will do."""
    apply_suffices = merged.refusal is None and fields.authored(result) == fields.authored(merged.result)
    # The apply after a patch has nothing left to remove, so it need not pass through an older version.
    version = {} if apply_suffices else {"apiVersion": live["apiVersion"]}
    entries = [
        managers.without(each, live, merged.given_up) | version
        if fields.is_our_apply(each, manager)
        else each
        for each in managed
        if not adoption.is_earlier(each, tools, manager)
    ]
    if not entries and managers.entries(live) + managers.entries(merged.result):
        # The server reads an empty list as no change, and makes up a manager for an object that has none.
        label: Json = {"f:metadata": {"f:labels": {f"f:{names.OWNER}": {}}}}
        entries = adoption.with_ours([], live["apiVersion"], manager, label)
    if apply_suffices and entries == managers.entries(live):
        return None
    return Patch(live if apply_suffices else result, entries)
