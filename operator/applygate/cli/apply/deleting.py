"""The stages of `delete --set`: pre-delete hooks, the objects, post-delete hooks, and what is left."""

import time
from dataclasses import replace
from typing import NamedTuple

from applygate.actions import consult
from applygate.actions.actor import Actor
from applygate.claims.inventory_secret import Record
from applygate.cli import terminal
from applygate.cli.apply.planning import Planned
from applygate.cli.apply.site import Site
from applygate.engine.contract import NewAttempt
from applygate.model import manifestset
from applygate.model.results import Request
from applygate.plan import archives, delete_hooks, steps
from applygate.plan.releases import History
from applygate.sets import inputs


class Stage(NamedTuple):
    """One run of the engine in the deletion of a set."""

    name: str  # as in a ManifestSet's `status.deletion.stage`
    planned: Planned


async def stages(
    site: Site, record: Record, uid: str, *, orphan: bool, with_hooks: bool, seconds: float
) -> list[Stage]:
    """The stages that are still to run. `uid` is that of the inventory, and marks this deletion's hooks."""
    entries = {entry.id: entry for entry in record.stored.entries}
    found = archives.read_delete_hooks(record.status)
    spec = manifestset.Spec()
    plans = {}
    if found.manifests and with_hooks and not orphan and await _may_run_hooks(site, record):
        plans = await found.plan_stages(spec, site.key, uid, entries)
    plans["Cleanup"] = steps.EMPTY
    history = History.of(record.status)
    policy = replace(inputs.policy(spec, Request(deleting=True), history, orphan), pod_seconds=seconds)
    attempt = NewAttempt(rerun_failed=True, rerun_removed=True)
    names = list(plans)
    if (reached := record.status.get("deletion")) in names:  # by an earlier command that did not finish
        names = names[names.index(reached) :]
    kept = archives.write_delete_hooks(found)
    return [
        Stage(name, Planned(plans[name], policy, attempt, history, kept | {"deletion": name}))
        for name in names
    ]


async def _may_run_hooks(site: Site, record: Record) -> bool:
    """Whether the hooks would harm no other set or tool. Prints a warning if they would."""
    entries = record.stored.entries
    actor = Actor(site.cluster, site.claims(), site.key, site.cluster.own)
    why = delete_hooks.why_not_installed(entries, History.of(record.status))
    if not why and (other := await consult.successor(actor, entries, time.time())) and other.is_certain:
        why = f"{other.key.title} lists objects of this set"
    if why:
        terminal.complain("warning", f"delete hooks are not run: {why}")
    return not why
