"""From plain manifests to a plan and a policy, by the operator's own builder. `apply` and `diff` share it."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from applygate.checks.health import overrides
from applygate.claims.inventory_secret import Record
from applygate.cli import signing, terminal
from applygate.cli.apply.site import Site
from applygate.cli.exits import Trouble
from applygate.cli.files import Input
from applygate.engine.contract import Policy
from applygate.model import manifestset, names, objects, ownership, text
from applygate.model.objects import Json
from applygate.model.results import Obstacle
from applygate.plan import archives, builder, installs, releases, rendering, steps
from applygate.sets.inputs import DEFAULT_MAX_PRUNE
from applygate.workers.pool import Pool

_AT_ONCE = 16


@dataclass(frozen=True)
class Wanted:
    """What the flags ask to be applied, and how."""

    files: Input
    revision: str | None = None
    adopt: bool = False
    prune: bool = True
    max_prune: str | None = None
    health_rules: Sequence[overrides.Rule] = ()


@dataclass(frozen=True)
class Planned:
    """A release that is ready to run."""

    plan: steps.Plan
    policy: Policy  # for the first step
    history: list[Json]  # with this release at its head
    kept: Json  # the other fields to store with the inventory, such as the delete hooks


async def plan(site: Site, wanted: Wanted, record: Record) -> Planned:
    """Plan a release that follows the stored ones, and print its warnings. Raises Trouble.

    To apply it, take the lock first: a ManifestSet of the same name that comes later then waits for the run.
    """
    has_label_alone = bool(site.key.name) and await site.refuse_if_taken_over()
    cluster = site.cluster
    entries = record.stored.entries
    before = record.status.get("history") or []
    # With no history to go by, each run is a release of its own, and so runs the hooks again.
    revision = wanted.revision if site.key.name else secrets.token_hex(8)
    helm_hooks = None if site.key.name else list[str]()  # without a set, there is no deletion to run hooks at
    inputs = builder.Inputs(
        site.key,
        manifestset.Spec.model_validate({"revision": revision, "allowEmpty": True, "helmHooks": helm_hooks}),
        wanted.files.sources,
        skipped=wanted.files.skipped,
        history=before,
        entries={entry.id: entry for entry in entries},
        health_rules=wanted.health_rules,
        installed=record.status.get("installed"),
        find=installs.finder(cluster, cluster.own, site.key.namespace),
        sign=signing.predictor(cluster, entries, new=secrets.token_hex(8)),
    )
    workers = Pool(1, rendering.MEMORY)
    rendered = list[rendering.Rendered]()
    try:
        built = await builder.build(inputs, cluster.catalog, workers, rendered.append)
    finally:
        await workers.close()
    if isinstance(built.plan, Obstacle):
        raise Trouble(built.plan.message)
    for warning in dict.fromkeys(built.plan.warnings):
        terminal.complain("warning", warning)
    if not rendered[0].manifests:  # as from a generator that failed; with --set, it would prune everything
        raise Trouble(
            f"there is no object to apply in {', '.join(each.name for each in wanted.files.sources)}"
        )
    _check_namespaces(site, built.plan)
    if site.key.name and not has_label_alone:
        home = objects.ObjectId(
            *objects.NAMESPACE, "", site.key.namespace
        )  # this run may have just created it
        await _refuse_unlisted(
            site,
            inputs.find,
            [each for id_, each in built.plan.steps.items() if id_ not in inputs.entries and id_ != home],
        )
    history = releases.with_event(releases.begin(before, revision, built.digest, time.time()), built.event)
    has_current_rules = releases.has_current_rules(history)
    # Running the command is a request, as `requested-at` is on a ManifestSet.
    policy = Policy(
        prune=wanted.prune,
        max_prune=(wanted.max_prune or DEFAULT_MAX_PRUNE) if has_current_rules else None,
        adopt="Anything" if wanted.adopt else "Nothing" if has_current_rules else "Untracked",
        fresh=True,
        restore=True,
        rerun_failed=True,
        rerun_removed=history[0]["number"] != (before[0]["number"] if before else None),
        succeeded=releases.has_succeeded(history),
        follows_success=releases.last_good(history) is not None,
        may_search=has_label_alone,
    )
    hooks = built.delete_hooks
    kept = archives.write_delete_hooks(hooks) if hooks and hooks.manifests else {}
    return Planned(built.plan, policy, history, kept)


def _check_namespaces(site: Site, plan: steps.Plan) -> None:
    """Raise Trouble for an object outside the namespace of -n. With --set, only name such objects."""
    elsewhere = [str(id_) for id_ in plan.steps if id_.namespace not in ("", site.key.namespace)]
    named = text.some(elsewhere, 10, ", ")
    if elsewhere and site.key.name:
        terminal.complain(
            "warning", f"the set is kept in {site.key.namespace}, and has objects elsewhere: {named}"
        )
    elif elsewhere and site.has_explicit_namespace:
        raise Trouble(f"-n names the namespace {site.key.namespace}, but the files have {named}")


async def _refuse_unlisted(site: Site, find: installs.Find, new: Sequence[steps.Step]) -> None:
    """Raise Trouble if an object that the inventory lacks has the set's label: it may be a ManifestSet's."""
    for at in range(0, len(new), _AT_ONCE):
        for live in await asyncio.gather(*(find(step.body) for step in new[at : at + _AT_ONCE])):
            if live and ownership.owner(live) == names.owner_value(site.key):
                raise Trouble(
                    f"{objects.identify(live)} is not in the inventory of {site.key}, and has its label. "
                    "A ManifestSet of that name may hold it, and you may not get ManifestSets to find out"
                )


def title(key: names.Key) -> str:
    """What output calls the objects of a command as a whole."""
    return f"Set {key}" if key.name else "The release"
