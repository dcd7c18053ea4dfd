"""Plans the sets of some files beside their live selves, and has the engine predict what it would do."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from applygate.actions.actor import Actor
from applygate.actions.decide import Action
from applygate.actions.preview import Preview
from applygate.claims.index import SetClaims
from applygate.cli import building, claims, options, setfiles, signing, terminal
from applygate.cli.diff import account, masking
from applygate.cli.exits import Trouble
from applygate.engine import prediction
from applygate.engine.contract import Stored, read_stored
from applygate.kube import access, resources
from applygate.kube import cluster as clusters
from applygate.model import inventory, names, objects
from applygate.model.objects import Json, ObjectId, dig
from applygate.model.results import Request
from applygate.plan import installs, releases, sources, steps
from applygate.render.manifests import Manifest
from applygate.sets import inputs

# The Namespaces and CRDs that come with a file, by the name or the group and kind that each provides.
_Foundations = Mapping[object, ObjectId]


class Finding(NamedTuple):
    """What would become of one object."""

    id: ObjectId
    preview: Preview
    step: steps.Step | None = None  # None for an object that leaves the set

    @property
    def is_refused(self) -> bool:
        return self.preview.action == Action.REFUSE

    @property
    def differs(self) -> bool:
        return self.preview.action != Action.NOTHING


class _Planned(NamedTuple):
    """One set of the files."""

    written: setfiles.Written
    live: Json  # empty if it does not exist yet
    stored: Stored
    built: building.Built
    account: access.Account


async def compare(
    manifests: Sequence[Manifest], where: options.Where, overrides: Json
) -> dict[names.Key, list[Finding]]:
    """The findings for each set, as if all the files were applied at once. Nothing is written.

    `overrides` replaces fields of each set's spec.
    """
    async with clusters.connect(where.kubeconfig, where.context) as cluster:
        default = (await cluster.client.credentials.current()).namespace
        contents = setfiles.sort(manifests, where.namespace, default)
        fetch = functools.partial(sources.get, cluster.own)
        async with building.builder(contents, cluster.catalog, fetch) as builder:
            overridden = (
                dataclasses.replace(each, spec=each.spec.model_copy(update=overrides))
                for each in contents.sets
            )
            sets = [await _plan(cluster, builder, written) for written in overridden]
        bodies = [each.body for planned in sets for each in planned.built.rendered.manifests]
        foundations = _foundations([*contents.beside.values(), *bodies], contents.sets)
        peers = [
            claims.FileSet.of(each.written.key, each.account, each.stored, each.built.plan) for each in sets
        ]
        known = await claims.gather(cluster, peers)
        return {each.written.key: await _predict(cluster, each, known, foundations) for each in sets}


async def _plan(cluster: clusters.Cluster, builder: building.Builder, written: setfiles.Written) -> _Planned:
    live = await cluster.own.get(resources.SETS, *written.key) or {}
    try:
        stored = read_stored(live)
    except inventory.Unreadable as error:
        raise Trouble(str(error)) from None
    # An apply leaves the annotations that were added with `kubectl annotate`.
    written = dataclasses.replace(written, notes=objects.annotations(live) | written.notes)
    find = installs.finder(cluster, cluster.own, written.key.namespace)
    seen = building.Live(dig(live, "status", "installed"), find, signing.predictor(cluster, stored.entries))
    built = await builder.build(written, dig(live, "status", "history") or [], stored.entries, seen)
    built.warn()
    if written.spec.suspend or names.SUSPEND in written.notes:
        warning = f"ManifestSet {written.key} is suspended: changes wait until it is resumed"
        terminal.complain("warning", warning)
    if number := dig(live, "status", "rolledBackTo"):
        running = releases.title(releases.find(live["status"]["history"], number) or {"number": number})
        terminal.complain(
            "warning",
            f"ManifestSet {written.key} is rolled back to {running}. The changes shown are made only when a "
            "new release, a change of the spec or a new requested-at ends the rollback",
        )
    return _Planned(written, live, stored, built, await account.account(cluster, written))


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


async def _predict(
    cluster: clusters.Cluster, planned: _Planned, known: SetClaims, foundations: _Foundations
) -> list[Finding]:
    written = planned.written
    spec = planned.written.spec
    status = planned.live.get("status") or {}
    request = Request(0, written.notes.get(names.REQUESTED_AT), suspension=None, deleting=False)
    history = releases.begin(status.get("history") or [], spec.revision, planned.built.rendered.digest, now=0)
    plan = await _with_old_secrets(cluster, planned)

    def promised(id_: ObjectId) -> list[ObjectId]:
        return [foundations[key] for key in (id_.namespace, id_.group_kind) if key in foundations]

    policy = inputs.policy(spec, request, status, history)
    actor = Actor(cluster, known, written.key, planned.account, policy.adopt)
    return findings(plan, await prediction.predict(actor, planned.stored, plan, policy, promised))


def findings(plan: steps.Plan, previews: Mapping[ObjectId, Preview]) -> list[Finding]:
    """A finding for each object of the plan, and for each other one that something would happen to."""
    found = (Finding(id_, preview, plan.steps.get(id_)) for id_, preview in previews.items())
    return [each for each in found if each.step or each.differs]


async def _with_old_secrets(cluster: clusters.Cluster, planned: _Planned) -> steps.Plan:
    """The plan, with those steps marked as secret whose live objects came from a Secret source."""
    was_secret = await masking.from_secret_sources(cluster.own, planned.live)
    plan = planned.built.plan
    ids = (entry.id for entry in planned.stored.entries if entry.id in plan.steps and was_secret(entry.id))
    marked = {id_: dataclasses.replace(plan.steps[id_], secret=True) for id_ in ids}
    return dataclasses.replace(plan, steps=plan.steps | marked)
