"""The stages of `delete --set`: pre-delete hooks, the objects, post-delete hooks, and what is left."""

import time
from dataclasses import replace
from typing import NamedTuple

from applygate.actions import consult
from applygate.actions.actor import Actor
from applygate.claims.inventory_secret import Record
from applygate.cli import terminal
from applygate.cli.apply.claims import LiveClaims
from applygate.cli.apply.planning import Planned
from applygate.cli.apply.site import Site
from applygate.engine.contract import Policy
from applygate.model import manifestset
from applygate.plan import archives, delete_hooks, hooks, steps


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
    plans = {}
    if found.manifests and with_hooks and not orphan and await _may_run_hooks(site, record):
        pre, post = [
            await found.plan(event, manifestset.Spec(), site.key, uid) for event in hooks.DELETE_EVENTS
        ]
        if pre.steps:
            plans["PreDelete"] = delete_hooks.sparing_kept(pre, entries)
        if post.steps:
            plans["Objects"] = delete_hooks.before(post)
            plans["PostDelete"] = delete_hooks.sparing_kept(post, entries)
    plans["Cleanup"] = steps.EMPTY
    policy = Policy(
        prune=not orphan,
        drift="Ignore",
        deleting=True,
        fresh=True,
        succeeded=True,
        rerun_failed=True,
        rerun_removed=True,
        pod_seconds=seconds,
    )
    names = list(plans)
    reached = record.status.get("deletion")  # by an earlier run that did not get to the end
    history = record.status.get("history") or []
    kept = archives.write_delete_hooks(found)
    return [
        Stage(name, Planned(plans[name], policy, history, kept | {"deletion": name}))
        for name in names[names.index(reached) if reached in names else 0 :]
    ]


async def _may_run_hooks(site: Site, record: Record) -> bool:
    """Whether the hooks would harm no other set or tool. Prints a warning if they would."""
    entries = record.stored.entries
    leaving = {entry.id: replace(entry, leaving=True) for entry in entries}
    actor = Actor(site.cluster, LiveClaims(site.cluster, lambda: leaving), site.key, site.cluster.own)
    why = delete_hooks.why_not_installed(entries, record.status.get("history") or [])
    if not why and (other := await consult.successor(actor, entries, time.time())) and other.is_certain:
        why = f"{other.key.title} lists objects of this set"
    if why:
        terminal.complain("warning", f"delete hooks are not run: {why}")
    return not why
