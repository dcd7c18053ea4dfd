"""Plans a release of plain manifests. `apply` and `diff` share this."""

import dataclasses
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from applygate.actions import consult
from applygate.actions.actor import Actor
from applygate.checks.health import overrides
from applygate.claims.inventory_secret import Record
from applygate.cli import building, terminal
from applygate.cli.apply.connection import Session
from applygate.cli.exits import Trouble
from applygate.cli.files import Input
from applygate.engine.contract import NewAttempt, Policy
from applygate.kube.access import USUAL_WRITES, WriteOptions
from applygate.model import limiter, manifestset, names, objects, ownership, text
from applygate.model.objects import Json
from applygate.model.results import Request
from applygate.plan import archives, builder, delete_hooks, installs, steps
from applygate.plan.releases import History
from applygate.sets import inputs, signing


@dataclass(frozen=True)
class ApplyOptions:
    """The manifests to apply, and the flags that say how."""

    files: Input
    revision: str | None = None
    adopt: bool = False
    prune: bool = True
    max_prune: str | None = None
    health_rules: Sequence[overrides.HealthRule] = ()
    change_cause: str | None = None
    writes: WriteOptions = USUAL_WRITES


def name_seed(set_name: str | None, revision: str | None) -> str:
    """Return the seed for generateName: without a set each run has new names, and with one each revision."""
    return (revision or "") if set_name else secrets.token_hex(8)


@dataclass(frozen=True)
class PlannedRelease:
    """A release that is ready to run."""

    plan: steps.Plan
    policy: Policy
    attempt: NewAttempt
    history: History  # with this release as the latest
    kept: Json  # the other fields to store with the inventory, such as the delete hooks


async def plan(session: Session, wanted: ApplyOptions, record: Record) -> PlannedRelease:
    """Plan the release that follows the stored releases, and print its warnings. Raises Trouble.

    To apply the plan, take the lock first: a later ManifestSet of the same name then waits for the command.
    """
    has_label_alone = bool(session.key.name) and await session.refuse_if_taken_over()
    cluster = session.cluster
    entries = {entry.id: entry for entry in record.stored.entries}
    spec = _spec(wanted, has_set=bool(session.key.name))
    given = builder.Inputs(
        session.key,
        spec,
        wanted.files.sources,
        skipped=wanted.files.skipped,
        status=record.status,
        entries=entries,
        health_rules=wanted.health_rules,
        find=installs.finder(cluster, cluster.own, session.key.namespace),
        sign=signing.predictor(cluster, entries, new=secrets.token_hex(8)),
    )
    plan, rendered, built = await building.build(given, cluster.catalog)
    if not rendered.manifests:  # as from a generator that failed; with --set, everything would be pruned
        raise Trouble(
            f"there is no object to apply in {', '.join(each.name for each in wanted.files.sources)}"
        )
    _check_namespaces(session, plan)
    if session.key.name and not has_label_alone:
        # This command may have just created the inventory's Namespace.
        home = objects.ObjectId(*objects.NAMESPACE, "", session.key.namespace)
        new = [step for id_, step in plan.steps.items() if id_ not in entries and id_ != home]
        await _refuse_unlisted(session, given.find, new)

    before = History.of(record.status)
    history = built.added_to(before, spec, time.time()).with_change_cause(wanted.change_cause)
    policy = dataclasses.replace(
        inputs.policy(spec, Request(), history), allow_empty=False, may_search=has_label_alone
    )
    # Running the command again is a retry, but a Job whose end is unknown needs a new release.
    is_new_release = history.latest.number != before.latest.number
    attempt = NewAttempt(repair_drift=True, rerun_failed=True, rerun_removed=is_new_release)
    hooks = built.delete_hooks
    kept = archives.write_delete_hooks(hooks) if hooks and hooks.manifests else {}
    return PlannedRelease(plan, policy, attempt, history, kept)


def _spec(wanted: ApplyOptions, has_set: bool) -> manifestset.Spec:
    """Return the ManifestSet spec that the flags amount to."""
    spec: Json = {
        "revision": wanted.revision,
        "prune": wanted.prune,
        "maxPrune": wanted.max_prune,
        "adopt": wanted.adopt,
        "allowEmpty": True,  # `plan` has its own message for that
        "keepReleases": 0,
    }
    if not has_set:
        # With no history, each run is a new release and runs the hooks again. Nothing would run delete hooks.
        spec |= {"revision": secrets.token_hex(8), "helmHooks": []}
    return manifestset.Spec.model_validate(spec)


def _check_namespaces(session: Session, plan: steps.Plan) -> None:
    """Raise Trouble for an object outside the namespace of -n. With --set, only warn."""
    elsewhere = [str(id_) for id_ in plan.steps if id_.namespace not in ("", session.key.namespace)]
    named = text.some(elsewhere, 10, ", ")
    if elsewhere and session.key.name:
        terminal.complain(
            "warning", f"the set is kept in {session.key.namespace}, and has objects elsewhere: {named}"
        )
    elif elsewhere and session.has_explicit_namespace:
        raise Trouble(f"-n names the namespace {session.key.namespace}, but the files have {named}")


async def _refuse_unlisted(session: Session, find: installs.Find, new: Sequence[steps.Step]) -> None:
    """Raise Trouble if an object outside the inventory has the set's label, since a
    ManifestSet may own it.
    """
    for live in await limiter.map_concurrently(lambda step: find(step.body), new):
        if live and ownership.owner(live) == names.owner_value(session.key):
            raise Trouble(
                f"{objects.identify(live)} is not in the inventory of {session.key}, and has its label. "
                "A ManifestSet of that name may hold it, and you may not get ManifestSets to find out"
            )


class Stage(NamedTuple):
    """One run of the engine in the deletion of a set."""

    name: str  # as in a ManifestSet's `status.deletion.stage`
    planned: PlannedRelease


async def deletion_stages(
    session: Session, record: Record, uid: str, *, orphan: bool, with_hooks: bool, seconds: float
) -> list[Stage]:
    """Return the stages of `delete --set` that are still to run.

    The inventory's `uid` marks this deletion's hooks.
    """
    entries = {entry.id: entry for entry in record.stored.entries}
    found = archives.read_delete_hooks(record.status)
    spec = manifestset.Spec()
    plans = {}
    if found.manifests and with_hooks and not orphan and await _may_run_hooks(session, record):
        plans = await found.plan_stages(spec, session.key, uid, entries)
    plans["Cleanup"] = steps.EMPTY
    history = History.of(record.status)
    policy = replace(inputs.policy(spec, Request(deleting=True), history, orphan), pod_seconds=seconds)
    attempt = NewAttempt(rerun_failed=True, rerun_removed=True)
    names = list(plans)
    if (reached := record.status.get("deletion")) in names:  # by an earlier command that did not finish
        names = names[names.index(reached) :]
    kept = archives.write_delete_hooks(found)
    return [
        Stage(name, PlannedRelease(plans[name], policy, attempt, history, kept | {"deletion": name}))
        for name in names
    ]


async def _may_run_hooks(session: Session, record: Record) -> bool:
    """Return whether the delete hooks would harm no other set or tool. Prints a warning if they would."""
    entries = record.stored.entries
    actor = Actor(session.cluster, session.claims(), session.key, session.cluster.own)
    why = delete_hooks.why_not_installed(entries, History.of(record.status))
    if not why and (other := await consult.successor(actor, entries, time.time())) and other.is_certain:
        why = f"{other.key.title} lists objects of this set"
    if why:
        terminal.complain("warning", f"delete hooks are not run: {why}")
    return not why
