"""Plans a release of plain manifests. `apply` and `diff` share this."""

import dataclasses
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from applygate.checks.health import overrides
from applygate.claims.inventory_secret import Record
from applygate.cli import building, terminal
from applygate.cli.apply.site import Site
from applygate.cli.exits import Trouble
from applygate.cli.files import Input
from applygate.engine.contract import NewAttempt, Policy
from applygate.model import limiter, manifestset, names, objects, ownership, text
from applygate.model.objects import Json
from applygate.model.results import Request
from applygate.plan import archives, builder, installs, steps
from applygate.plan.releases import History
from applygate.sets import inputs, signing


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
    policy: Policy
    attempt: NewAttempt
    history: History  # with this release as the latest
    kept: Json  # the other fields to store with the inventory, such as the delete hooks


async def plan(site: Site, wanted: Wanted, record: Record) -> Planned:
    """Plan the release that follows the stored releases, and print its warnings. Raises Trouble.

    To apply the plan, take the lock first: a later ManifestSet of the same name then waits for the command.
    """
    has_label_alone = bool(site.key.name) and await site.refuse_if_taken_over()
    cluster = site.cluster
    entries = {entry.id: entry for entry in record.stored.entries}
    spec = _spec(wanted, has_set=bool(site.key.name))
    given = builder.Inputs(
        site.key,
        spec,
        wanted.files.sources,
        skipped=wanted.files.skipped,
        status=record.status,
        entries=entries,
        health_rules=wanted.health_rules,
        find=installs.finder(cluster, cluster.own, site.key.namespace),
        sign=signing.predictor(cluster, entries, new=secrets.token_hex(8)),
    )
    plan, rendered, built = await building.build(given, cluster.catalog)
    if not rendered.manifests:  # as from a generator that failed; with --set, everything would be pruned
        raise Trouble(
            f"there is no object to apply in {', '.join(each.name for each in wanted.files.sources)}"
        )
    _check_namespaces(site, plan)
    if site.key.name and not has_label_alone:
        # This command may have just created the inventory's Namespace.
        home = objects.ObjectId(*objects.NAMESPACE, "", site.key.namespace)
        new = [step for id_, step in plan.steps.items() if id_ not in entries and id_ != home]
        await _refuse_unlisted(site, given.find, new)

    before = History.of(record.status)
    history = built.added_to(before, spec, time.time())
    policy = dataclasses.replace(
        inputs.policy(spec, Request(), history), allow_empty=False, may_search=has_label_alone
    )
    # Running the command again is a retry, but a Job whose end is unknown needs a new release.
    is_new_release = history.latest.number != before.latest.number
    attempt = NewAttempt(repair_drift=True, rerun_failed=True, rerun_removed=is_new_release)
    hooks = built.delete_hooks
    kept = archives.write_delete_hooks(hooks) if hooks and hooks.manifests else {}
    return Planned(plan, policy, attempt, history, kept)


def _spec(wanted: Wanted, has_set: bool) -> manifestset.Spec:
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
    for live in await limiter.map_concurrently(lambda step: find(step.body), new):
        if live and ownership.owner(live) == names.owner_value(site.key):
            raise Trouble(
                f"{objects.identify(live)} is not in the inventory of {site.key}, and has its label. "
                "A ManifestSet of that name may hold it, and you may not get ManifestSets to find out"
            )


def title(key: names.Key) -> str:
    """What output calls the objects of a command as a whole."""
    return f"Set {key}" if key.name else "The release"
