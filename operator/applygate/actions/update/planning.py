"""Plans the requests that update a live object. Nothing is written here.

An update removes the fields that we set and the manifest has dropped, and the defaults that Kubernetes
derived from them. Allocated values, fields set by controllers or webhooks, and ignored fields stay as they
are.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from applygate.actions import adoption, api_errors
from applygate.actions.actor import Actor, off_loop
from applygate.actions.decide import Attempt
from applygate.actions.update import client_side, defaults, edits, ignored_fields, merging, nulls, server_side
from applygate.actions.update.dry_runs import DryRuns
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, names, objects, ownership, text
from applygate.model.fields import ABSENT, Change
from applygate.model.objects import Json, Path, dig
from applygate.plan import autoscalers, steps

REPLICAS = ("spec", "replicas")


class Patch(NamedTuple):
    """The whole object that a patch should produce, and its managedFields if those are to change."""

    target: Json
    managed: list[Json] | None


@dataclass(frozen=True)
class Update:
    """The requests that make an update: a patch if one is needed, and then a server-side apply."""

    body: Json  # the manifest to apply
    result: Json  # the object as a dry run showed it; empty if none was made
    patch: Patch | None = None
    held: Json | None = None  # the fields to record as ours, if server-side apply fails even after the patch
    appliable: bool = True  # False if only the patch is to be sent
    stuck: Sequence[Change] = ()  # changes that the server would accept and silently ignore
    advice: Sequence[str] = ()  # warnings about the manifest
    caveats: Sequence[str] = ()  # warnings about what could not be done


@dataclass(frozen=True)
class Blocked:
    """An update that the server rejects in every form."""

    body: Json
    error: ApiError
    by_patch: bool  # see `merging.Unmergeable`


class Desired(NamedTuple):
    """What an update should achieve, as far as the live object and the manifest show."""

    step: steps.Step  # with `.spec.replicas` ignored, if an autoscaler manages that field
    old: Json  # the manifest that was last applied
    body: Json  # the new manifest, with the ignored fields and derived defaults that must be sent with it
    tools: set[str]  # the field managers that we succeed: their fields count as our last apply's
    stale_defaults: list[Path]  # the live fields to remove
    stuck: list[Change]  # the changes that the server would accept and silently ignore
    remove_additions: bool = False  # also remove the fields that people have added with kubectl
    needs_patch: bool = False  # a server-side apply alone cannot make the update


async def desired_state(actor: Actor, attempt: Attempt, live: Json) -> Desired:
    """Compare a manifest with its live object, to find what an update should achieve."""
    step = attempt.step
    if actor.account.options.server_side_manager:
        return Desired(step, {}, step.body, set(), [], [])
    was_zero = attempt.had_zero_replicas
    if not actor.owner:
        old = client_side.last_manifest(live)
        was_zero = dig(old, *REPLICAS) == 0 if old else None
    if await are_autoscaled(actor, attempt, live, was_zero):
        step = dataclasses.replace(step, ignore=(*step.ignore, ".spec.replicas"))
    if not actor.owner:
        return _desired_by_command(step, live, old)
    adopts = actor.adopt != "Nothing"
    return await off_loop(_desired_by_set, step, live, actor.manager, adopts, attempt.remove_additions)


@fields.indexing()
def _desired_by_set(
    step: steps.Step, live: Json, manager: str, adopts: bool, remove_additions: bool
) -> Desired:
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
    # an adoption keeps an immutable field that the manifest omits
    if not adoption.is_adoption(live, manager):
        stuck += defaults.restored_from_alias(live, old, body)
    body = fields.edited(body, values) if values else body
    last_apply = fields.applied_entry(live, manager) or {}
    needs_patch = (
        last_apply.get("apiVersion") != step.api_version
        or any(adoption.is_earlier(each, tools, manager) for each in managers.entries(live))
        or ownership.rivals(live)
        or (remove_additions and managers.by_hand_hash(live))
        or stale.removals
        or nulls.may_lose_empty_value(body, live, managers.fields_of(last_apply, live))
    )
    return Desired(step, old, body, tools, stale.removals, stuck, remove_additions, bool(needs_patch))


def _with_live_release_mark(step: steps.Step, body: Json, live: Json) -> Json:
    """Keep the unsalted release annotation that applygate 0.2.0 gave a Job or gate for this same release."""
    if step.release_marks:
        for key in (names.RELEASE, names.REQUESTED_AT):
            unsalted, salted = step.release_marks
            mark = objects.annotations(body).get(key, "").replace(salted, unsalted, 1)
            if mark == objects.annotations(live).get(key):
                return fields.edited(body, [(("metadata", "annotations", key), mark)])
    return body


@fields.indexing()
def _desired_by_command(step: steps.Step, live: Json, old: Json) -> Desired:
    body = client_side.with_record(step)
    tools = {"kubectl", names.CLIENT_SIDE_MANAGER, names.OLD_PLAIN_MANAGER}
    stale = defaults.stale(live, old, body, lambda entry: entry.get("manager") in tools)
    # Without a set there is no `drift.ignore`, so only the replicas can be ignored.
    values = stale.values + ([(REPLICAS, dig(live, *REPLICAS))] if step.ignore else [])
    stuck = defaults.ignored_changes(live, old, body) + defaults.restored_from_alias(live, old, body)
    return Desired(step, old, fields.edited(body, values) if values else body, tools, stale.removals, stuck)


def without_dry_run(desired: Desired, live: Json, manager: str) -> Update | None:
    """Return the update if it takes a single request. Otherwise return None: it needs dry runs."""
    if desired.stuck:
        return None
    if manager == names.CLIENT_SIDE_MANAGER:
        patch = _client_side_patch(desired, live)
        is_unchanged = patch.managed is None and client_side.is_unchanged(desired.step, live, patch.target)
        return Update(desired.body, {}, None if is_unchanged else patch, appliable=False)
    return None if desired.needs_patch else Update(desired.body, {})


@fields.indexing()
def _client_side_patch(desired: Desired, live: Json) -> Patch:
    """Build the patch of `apply` without --set. With --adopt, it also removes another tool's labels."""
    marks = [("metadata", each.section, each.key) for each in ownership.rivals(live)]
    removals = [path for path in (*desired.stale_defaults, *marks) if dig(desired.body, *path) is None]
    target = client_side.merge(live, desired.old, desired.body)
    if removals:
        target = fields.edited(
            target, [(path, ABSENT) for path in removals if dig(target, *path) is not None]
        )
    # The record replaces the field manager of older applygate versions, which would conflict with kubectl's
    # applies.
    managed = [each for each in managers.entries(live) if each.get("manager") != names.OLD_PLAIN_MANAGER]
    if managed == managers.entries(live):
        return Patch(target, None)
    ours = adoption.entry(names.CLIENT_SIDE_MANAGER, "Update", live["apiVersion"], client_side.RECORD_FIELD)
    return Patch(target, managed or [ours])


async def try_client_side(dry_runs: DryRuns, desired: Desired) -> Json | ApiError:
    """Dry-run the patch of `apply` without --set."""
    return await dry_runs.rewrite(_client_side_patch(desired, dry_runs.live).target)


async def with_dry_runs(
    actor: Actor,
    resource: Resource,
    desired: Desired,
    live: Json,
    is_known: Callable[[ApiError], bool],
) -> Update | Blocked:
    """Plan any update, using dry runs. `is_known` recognises an error that was diagnosed before."""
    manager = actor.manager
    if actor.account.options.server_side_manager:
        try:
            result, _ = await server_side.apply(actor, resource, desired.body, live, dry=True)
        except ApiError as error:
            if not api_errors.is_about_content(error):
                raise
            return Blocked(desired.body, error, by_patch=True)
        return Update(desired.body, result)
    dry_runs = DryRuns(actor, resource, live)
    if not actor.owner:
        patch = _client_side_patch(desired, live)
        tried = await dry_runs.rewrite(patch.target)
        if isinstance(tried, ApiError):
            return Blocked(desired.body, tried, by_patch=True)
        return Update(desired.body, tried, patch, appliable=False, stuck=desired.stuck)
    last_version = (fields.applied_entry(live, manager) or {}).get("apiVersion", desired.step.api_version)
    last_resource = await actor.cluster.catalog.resolve(last_version, resource.kind)
    merged = await merging.merge(dry_runs, desired.body, manager, is_known, retired=last_resource is None)
    if isinstance(merged, merging.Unmergeable):
        return Blocked(desired.body, merged.error, merged.by_patch)
    base = merged.result
    if last_resource and last_resource != resource:
        base = await edits.without_old_version(actor, dry_runs, last_resource, base, merged.body)
    needed = await off_loop(
        edits.find,
        desired.step,
        live,
        base,
        merged.body,
        desired.tools,
        manager,
        desired.remove_additions,
        desired.stale_defaults,
    )
    result, refused = await edits.make(dry_runs, base, needed)
    left = text.some([fields.spell(each.extra.path) for each in refused if each.inherited], 4, ", ")
    unappliable = (
        merged.rejection if merged.rejection and api_errors.is_unappliable(merged.rejection) else None
    )
    # Not taken from `result`: its patch repeats what webhooks added to an earlier dry run, and those fields
    # would become ours.
    written = [each for each in managers.entries(merged.result) if each.get("manager") in desired.tools]
    held = None
    if merged.rejection:
        held = managers.union(managers.fields_of(each, result) for each in written)
    return Update(
        body=merged.body,
        result=result,
        patch=_patch(live, dry_runs.managed, merged, result, desired.tools, manager),
        held=held,
        appliable=unappliable is None,
        stuck=desired.stuck,
        advice=[api_errors.describe_unappliable(unappliable)] if unappliable else [],
        caveats=[f"the manifest lacks {left}, which cannot be removed and stays as it is"] if left else [],
    )


def _patch(
    live: Json, managed: list[Json], merged: merging.Merged, result: Json, tools: set[str], manager: str
) -> Patch | None:
    """Return the patch to send, which also removes earlier tools from managedFields.

    None if an apply will do.
    """
    apply_suffices = merged.rejection is None and fields.authored(result) == fields.authored(merged.result)
    entries = [each for each in managed if not adoption.is_earlier(each, tools, manager)]
    label: Json = {"f:metadata": {"f:labels": {f"f:{names.OWNER}": {}}}}
    if not apply_suffices and (last_apply := fields.applied_entry(live, manager)):
        # The apply that follows the patch must remove nothing more, such as a default that the patch
        # restored. So the fields of our last apply move to the patch's own entry, which is deleted at the
        # end.
        entries = adoption.with_ours(entries, live["apiVersion"], manager, label)
        entries.append(adoption.entry(manager, "Update", live["apiVersion"], last_apply["fieldsV1"]))
    if not entries and managers.entries(live) + managers.entries(merged.result):
        # The server takes an empty list to mean no change, and makes up a manager for an object that has
        # none.
        entries = adoption.with_ours([], live["apiVersion"], manager, label)
    if apply_suffices and entries == managers.entries(live):
        return None
    return Patch(live if apply_suffices else result, entries)


async def are_autoscaled(actor: Actor, attempt: Attempt, live: Json, was_zero: bool | None) -> bool:
    """Return whether an update must leave the live number of replicas to an autoscaler.

    `was_zero` says whether the last manifest had `replicas: 0`, and is None if there was no last manifest.
    """
    step = attempt.step
    current = dig(live, *REPLICAS)
    wanted = dig(step.body, *REPLICAS)
    if current in (None, wanted) or not step.id.namespace:
        return False
    if was_zero is not None and was_zero != step.zero_replicas:
        return False  # an autoscaler never scales to zero or from zero
    if step.autoscaled:
        return True
    reader = actor.cluster.reader_for(actor.account, step.id.namespace)
    try:
        found = await attempt.lists.get(reader, resources.AUTOSCALERS, step.id.namespace)
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        # If we may not list autoscalers, the only sign is a controller's write to the scale subresource.
        return wanted is None or _was_scaled_by_a_controller(live)
    return step.id in autoscalers.scaled(found)


def _was_scaled_by_a_controller(live: Json) -> bool:
    scalers = (each for each in managers.holders(live, REPLICAS) if each.get("subresource") == "scale")
    return any(not managers.is_kubectl(each.get("manager", "")) for each in scalers)
