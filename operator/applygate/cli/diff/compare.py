"""What the operator would do with each object of a file's sets. Nothing is written."""

import asyncio
import dataclasses
import functools
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from applygate.cli import building, options, setfiles, terminal
from applygate.cli.diff import account, masking
from applygate.cli.status import summary
from applygate.kube import cluster as clusters
from applygate.kube import resources
from applygate.model import inventory, names, objects
from applygate.model.objects import Json, ObjectId, dig
from applygate.render.manifests import Manifest
from applygate.sets import preview, sources, steps
from applygate.sets.actor import Actor
from applygate.sets.peers import Peers

_AT_ONCE = 16
# The Namespaces and CRDs that come with a file, by the name or the group and kind that each provides.
_Foundations = Mapping[object, ObjectId]


class Finding(NamedTuple):
    id: ObjectId
    preview: preview.Preview
    step: steps.Step | None = None  # None for an object that leaves the set

    @property
    def is_refused(self) -> bool:
        return self.preview.action == "refused"


async def compare(manifests: Sequence[Manifest], where: options.Where) -> dict[names.Key, list[Finding]]:
    async with clusters.connect(where.kubeconfig, where.context) as cluster:
        default = (await cluster.client.credentials.current()).namespace
        contents = setfiles.sort(manifests, where.namespace, default)
        fetch = functools.partial(sources.get, cluster.own)
        sets = []
        async with building.builder(contents, cluster.catalog, fetch) as builder:
            for written in contents.sets:
                live = await cluster.own.get(resources.SETS, *written.key) or {}
                built = await builder.build(written, dig(live, "status", "history") or [])
                built.warn()
                sets.append((written, live, built))
        bodies = [each.body for _, _, built in sets for each in built.rendered.manifests]
        foundations = _foundations([*contents.beside.values(), *bodies], contents.sets)
        return {
            written.key: await _compare(cluster, written, live, built.plan, foundations)
            for written, live, built in sets
        }


def _foundations(bodies: Iterable[Json], sets: Iterable[setfiles.Written]) -> _Foundations:
    # No set can be sent before its own namespace and our CRDs are there.
    found: dict[object, ObjectId] = {
        each.group_kind: ObjectId(*objects.CRD, "", each.full_name) for each in resources.OURS.values()
    }
    found |= {each.key.namespace: ObjectId(*objects.NAMESPACE, "", each.key.namespace) for each in sets}
    for body in bodies:
        id_ = objects.identify(body)
        if id_.group_kind == objects.NAMESPACE:
            found[id_.name] = id_
        elif id_.group_kind == objects.CRD:
            found[objects.defined_kind(body)] = id_
    return found


async def _compare(
    cluster: clusters.Cluster,
    written: setfiles.Written,
    live: Json,
    plan: steps.Plan,
    foundations: _Foundations,
) -> list[Finding]:
    spec = written.spec
    listed = {entry.id: (entry, outcome) for entry, outcome in summary.stored(live.get("status") or {})}
    if spec.suspend or names.SUSPEND in written.notes or names.SUSPEND in objects.annotations(live):
        terminal.complain(
            "warning", f"ManifestSet {written.key} is suspended: changes wait until it is resumed"
        )
    actor = Actor(cluster, Peers(cluster), written.key, await account.account(cluster, written), spec.adopt)
    was_secret = await masking.from_secret_sources(cluster.own, live)
    coming, slots = set(plan.steps), asyncio.Semaphore(_AT_ONCE)

    async def look(step: steps.Step) -> Finding:
        entry, outcome = listed.get(step.id, (None, None))
        if entry and outcome and step.expires and entry.content_hash == step.content:
            return Finding(
                step.id, preview.Preview("same"), step
            )  # it has run, and its TTL may have taken it
        step = dataclasses.replace(step, secret=step.secret or (entry is not None and was_secret(step.id)))
        outside = [foundations.get(step.id.namespace), foundations.get(step.id.group_kind)]
        async with slots:
            found = await preview.preview(actor, step, coming, [id_ for id_ in outside if id_])
        return Finding(step.id, found, step)

    async def look_at_leaving(entry: inventory.Entry) -> Finding:
        async with slots:
            return Finding(entry.id, await preview.removal(actor, entry, spec.prune, plan))

    # Namespaces and CRDs go first: one that would not change is no excuse for another object's refusal.
    first = await _each(look, [step for step in plan.steps.values() if steps.tier(step.id) == 0])
    coming -= {each.id for each in first if each.preview.action == "same"}
    rest = await _each(look, [step for step in plan.steps.values() if steps.tier(step.id) != 0])
    leaving = await _each(
        look_at_leaving, [entry for entry, _ in listed.values() if entry.id not in plan.steps]
    )
    return [*first, *rest, *(each for each in leaving if each.preview.live or each.is_refused)]


async def _each(look: Callable[..., Awaitable[Finding]], items: Iterable[object]) -> list[Finding]:
    return await asyncio.gather(*map(look, items))
