"""Works out how to update a live object. Nothing is written here.

An update removes what we wrote and the manifest has dropped, and what Kubernetes derived from that. What the
server allocated, what controllers and webhooks set, and what is ignored stay as they are.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from applygate.actions import adoption, refusals
from applygate.actions.actor import Actor
from applygate.actions.computing import compute
from applygate.actions.decide import Attempt
from applygate.actions.update import client_side, defaults, edits, ignored_fields, merging, nulls, replicas
from applygate.actions.update.trials import Trials
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, names, objects, ownership, text
from applygate.model.fields import ABSENT, Change
from applygate.model.objects import Json, Path, dig
from applygate.plan import steps


class Patch(NamedTuple):
    """The whole object to patch to, and its managedFields."""

    target: Json
    managed: list[Json] | None


@dataclass(frozen=True)
class Update:
    """The requests that make an update: a patch if one is needed, and then a server-side apply."""

    body: Json  # the manifest to apply
    result: Json  # the object as a dry run showed it; empty if none was made
    patch: Patch | None = None
    held: Json | None = None  # the fields to count as applied, if no apply passes even after the patch
    appliable: bool = True  # otherwise the patch is all there is to send
    stuck: Sequence[Change] = ()  # fields of ours that the server would quietly keep as they are
    advice: Sequence[str] = ()  # about the manifest
    caveats: Sequence[str] = ()  # about what could not be done


@dataclass(frozen=True)
class Blocked:
    """An update that the server refuses in every form."""

    body: Json
    error: ApiError
    by_patch: bool  # see `merging.Unmergeable`


class Wanted(NamedTuple):
    """What an update is to bring about, as far as the live object and the manifest show."""

    step: steps.Step  # with the replicas among its ignored paths, if they are an autoscaler's
    old: Json  # the manifest that was last applied
    body: Json  # the new manifest, with the ignored fields and derived defaults that must be sent with it
    tools: set[str]  # the field managers whose fields count as those of our last apply
    stale_defaults: list[Path]  # the live fields to remove
    stuck: list[Change]  # the changes that the server would accept, and then not make


async def wanted(actor: Actor, attempt: Attempt, live: Json) -> Wanted:
    """Compare a step with its live object."""
    step = attempt.step
    was_zero = attempt.had_zero_replicas
    if not actor.owner:
        old = await compute(client_side.last_manifest, live)
        was_zero = dig(old, *replicas.PATH) == 0 if old else None
    if await replicas.are_autoscaled(actor, attempt, live, was_zero):
        step = dataclasses.replace(step, ignore=(*step.ignore, ".spec.replicas"))
    if actor.owner:
        return await compute(_wanted_by_set, step, live, actor.manager, actor.adopt != "Nothing")
    return await compute(_wanted_by_command, step, live, old)


def _wanted_by_set(step: steps.Step, live: Json, manager: str, adopts: bool) -> Wanted:
    body = _with_live_release_mark(step, ignored_fields.body_for(step, live, manager), live)
    tools = adoption.earlier_tools(live, body, manager, adopts)

    def is_ours(entry: Json) -> bool:
        return entry.get("manager") in tools and not entry.get("subresource")

    written = managers.union(
        managers.fields_of(each, live) for each in managers.entries(live) if is_ours(each)
    )
    old = managers.extract(written, fields.authored(live)) if written else {}
    stale = defaults.stale(live, old, body, is_ours)
    ignored = ignored_fields.places(step, live)
    values = stale.values + [(path, ABSENT) for path in nulls.over_our_maps(body, live, written)]
    values = [(path, value) for path, value in values if fields.translate(path, body, live) not in ignored]
    stuck = defaults.ignored_changes(live, old, body)
    if not adoption.is_adoption(live, manager):  # which leaves an immutable field that the manifest omits
        stuck += defaults.restored_from_alias(live, old, body)
    return Wanted(step, old, fields.edited(body, values) if values else body, tools, stale.removals, stuck)


def _with_live_release_mark(step: steps.Step, body: Json, live: Json) -> Json:
    """Leave a Job or a gate the unsalted mark that applygate 0.2.0 gave it for this very release."""
    if step.release_marks:
        for key in (names.RELEASE, names.REQUESTED_AT):
            unsalted, salted = step.release_marks
            mark = objects.annotations(body).get(key, "").replace(salted, unsalted, 1)
            if mark == objects.annotations(live).get(key):
                return fields.edited(body, [(("metadata", "annotations", key), mark)])
    return body


def _wanted_by_command(step: steps.Step, live: Json, old: Json) -> Wanted:
    body = client_side.with_record(step)
    tools = {"kubectl", names.CLIENT_SIDE_MANAGER, names.OLD_PLAIN_MANAGER}
    stale = defaults.stale(live, old, body, lambda entry: entry.get("manager") in tools)
    # With no set there is no `drift.ignore`, so the replicas are all that can be ignored.
    values = stale.values + ([(replicas.PATH, dig(live, *replicas.PATH))] if step.ignore else [])
    stuck = defaults.ignored_changes(live, old, body) + defaults.restored_from_alias(live, old, body)
    return Wanted(step, old, fields.edited(body, values) if values else body, tools, stale.removals, stuck)


def without_dry_run(want: Wanted, live: Json, manager: str, remove_additions: bool) -> Update | None:
    """The update, if it is an ordinary one that takes a single request. Otherwise `work_out` must find it."""
    if want.stuck:
        return None
    if manager == names.CLIENT_SIDE_MANAGER:
        patch = _client_side_patch(want, live)
        is_unchanged = patch.managed is None and client_side.is_unchanged(want.step, live, patch.target)
        return Update(want.body, {}, None if is_unchanged else patch, appliable=False)
    last_apply = fields.applied_entry(live, manager) or {}
    needs_patch = (
        last_apply.get("apiVersion") != want.step.api_version
        or any(adoption.is_earlier(each, want.tools, manager) for each in managers.entries(live))
        or ownership.rivals(live)
        or (remove_additions and managers.by_hand_hash(live))
        or want.stale_defaults
        or nulls.may_lose_empty_value(want.body, live, managers.fields_of(last_apply, live))
    )
    return None if needs_patch else Update(want.body, {})


def _client_side_patch(want: Wanted, live: Json) -> Patch:
    """The patch of `apply` without --set. It also takes off the marks of a tool that --adopt overrules."""
    marks = [("metadata", each.section, each.key) for each in ownership.rivals(live)]
    removals = [path for path in (*want.stale_defaults, *marks) if dig(want.body, *path) is None]
    target = client_side.merge(live, want.old, want.body)
    if removals:
        target = fields.edited(
            target, [(path, ABSENT) for path in removals if dig(target, *path) is not None]
        )
    # The record takes over from that manager, which would otherwise be in the way of kubectl's applies.
    managed = [each for each in managers.entries(live) if each.get("manager") != names.OLD_PLAIN_MANAGER]
    if managed == managers.entries(live):
        return Patch(target, None)
    record: Json = {"f:metadata": {"f:annotations": {f"f:{names.LAST_APPLIED}": {}}}}
    return Patch(
        target, managed or [adoption.entry(names.CLIENT_SIDE_MANAGER, "Update", live["apiVersion"], record)]
    )


async def try_client_side(trials: Trials, want: Wanted) -> Json | ApiError:
    """Dry-run the patch of `apply` without --set."""
    patch = await compute(_client_side_patch, want, trials.live)
    return await trials.rewrite(patch.target)


async def work_out(
    actor: Actor,
    resource: Resource,
    want: Wanted,
    live: Json,
    remove_additions: bool,
    is_known: Callable[[ApiError], bool],
) -> Update | Blocked:
    """Plan any update by dry runs. `is_known` recognises a refusal that has been looked into before."""
    manager = actor.manager
    trials = Trials(actor, resource, live)
    if not actor.owner:
        tried = await try_client_side(trials, want)
        if isinstance(tried, ApiError):
            return Blocked(want.body, tried, by_patch=True)
        patch = await compute(_client_side_patch, want, live)
        return Update(want.body, tried, patch, appliable=False, stuck=want.stuck)
    last_version = (fields.applied_entry(live, manager) or {}).get("apiVersion", want.step.api_version)
    last_resource = await actor.cluster.catalog.resolve(last_version, resource.kind)
    merged = await merging.merge(trials, want.body, manager, is_known, retired=last_resource is None)
    if isinstance(merged, merging.Unmergeable):
        return Blocked(want.body, merged.error, merged.by_patch)
    base = merged.result
    if last_resource and last_resource != resource:
        base = await edits.without_old_version(actor, trials, last_resource, base, merged.body)
    needed = await compute(
        edits.find,
        want.step,
        live,
        base,
        merged.body,
        want.tools,
        manager,
        remove_additions,
        want.stale_defaults,
    )
    result, refused = await edits.make(trials, base, needed)
    left = text.some([fields.spell(each.extra.path) for each in refused if each.inherited], 4, ", ")
    unappliable = merged.refusal if merged.refusal and refusals.is_unappliable(merged.refusal) else None
    # Not by `result`: its patch repeats what webhooks added to an earlier dry run, which would become ours.
    written = [each for each in managers.entries(merged.result) if each.get("manager") in want.tools]
    return Update(
        body=merged.body,
        result=result,
        patch=await compute(_patch, live, trials.managed, merged, result, want.tools, manager),
        held=managers.union(managers.fields_of(each, result) for each in written) if merged.refusal else None,
        appliable=unappliable is None,
        stuck=want.stuck,
        advice=[refusals.describe_unappliable(unappliable)] if unappliable else [],
        caveats=[f"the manifest lacks {left}, which cannot be removed and stays as it is"] if left else [],
    )


def _patch(
    live: Json, managed: list[Json], merged: merging.Merged, result: Json, tools: set[str], manager: str
) -> Patch | None:
    """The patch to make, which also takes earlier tools out of managedFields. None if an apply will do."""
    apply_suffices = merged.refusal is None and fields.authored(result) == fields.authored(merged.result)
    entries = [each for each in managed if not adoption.is_earlier(each, tools, manager)]
    label: Json = {"f:metadata": {"f:labels": {f"f:{names.OWNER}": {}}}}
    if not apply_suffices and (last_apply := fields.applied_entry(live, manager)):
        # The apply after the patch must remove nothing more, such as a default that the patch has restored.
        # So the fields of our last apply pass to the patch's own entry, which is deleted at the end.
        entries = adoption.with_ours(entries, live["apiVersion"], manager, label)
        entries.append(adoption.entry(manager, "Update", live["apiVersion"], last_apply["fieldsV1"]))
    if not entries and managers.entries(live) + managers.entries(merged.result):
        # The server reads an empty list as no change, and makes up a manager for an object that has none.
        entries = adoption.with_ours([], live["apiVersion"], manager, label)
    if apply_suffices and entries == managers.entries(live):
        return None
    return Patch(live if apply_suffices else result, entries)
