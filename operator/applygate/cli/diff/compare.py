"""Plans the files of `applygate diff`, and has the engine predict what applying them would do."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from applygate.actions.actor import Actor
from applygate.actions.decide import Action
from applygate.actions.preview import Preview
from applygate.claims import inventory_secret, manifest_sets
from applygate.claims.index import ClaimIndex, PlannedSet
from applygate.cli import building, options, setfiles, terminal
from applygate.cli.apply import connection, planning
from applygate.cli.diff import masking
from applygate.cli.exits import Trouble
from applygate.engine.contract import NewAttempt, Stored, read_stored
from applygate.engine.ledger import Ledger
from applygate.engine.prediction import Prediction
from applygate.kube import access, resources
from applygate.kube import cluster as clusters
from applygate.model import inventory, names, objects
from applygate.model.objects import Json, ObjectId
from applygate.model.results import Request
from applygate.plan import installs, sources, steps
from applygate.plan.releases import History
from applygate.render.manifests import Manifest
from applygate.sets import inputs, signing

# The Namespaces and CRDs in the files, by the namespace name or the group and kind that each provides.
_Foundations = Mapping[object, ObjectId]


class PredictedChange(NamedTuple):
    """What an apply would do with one object."""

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
    """One ManifestSet of the files, with its plan."""

    written: setfiles.SetFile
    live: Json  # empty if the set does not exist yet
    stored: Stored
    plan: steps.Plan
    history: History  # with the file's release as the latest
    manifests: Sequence[Manifest]
    account: access.Account


async def of_manifests(
    where: options.Where, set_name: str | None, wanted: planning.ApplyOptions
) -> dict[names.Key, list[PredictedChange]]:
    """Predict what `applygate apply` would do with plain manifests."""
    async with connection.connect(where, set_name, writes=wanted.writes) as session:
        cluster = session.cluster
        record = connection.record_in(
            await inventory_secret.get(cluster.own, session.key) if set_name else None
        )
        planned = await planning.plan(session, wanted, record)
        claims = _claims(cluster, [_after_apply(session.key, None, record.stored, planned.plan)])
        actor = Actor(cluster, claims, session.key, cluster.own, planned.policy.adopt)
        previews = await Prediction(actor, record.stored, planned.plan, planned.policy, planned.attempt).run()
        return {session.key: _changes(planned.plan, previews)}


async def of_sets(
    manifests: Sequence[Manifest], where: options.Where, overrides: Json
) -> dict[names.Key, list[PredictedChange]]:
    """Predict what the operator would do if all the ManifestSets were applied at once.

    `overrides` replaces fields of each set's spec.
    """
    async with where.connect() as cluster:
        default = (await cluster.client.credentials.current()).namespace
        contents = setfiles.sort(manifests, where.namespace, default)
        sets = []
        for written in contents.sets:
            spec = written.spec.model_copy(update=overrides)
            sets.append(await _plan(cluster, contents, dataclasses.replace(written, spec=spec)))
        bodies = [each.body for planned in sets for each in planned.manifests]
        foundations = _foundations([*contents.beside.values(), *bodies], contents.sets)
        after = [
            _after_apply(each.written.key, each.written.spec.service_account_name, each.stored, each.plan)
            for each in sets
        ]
        _warn_of_contests(after)
        claims = _claims(cluster, after)
        return {each.written.key: await _predict(cluster, each, claims, foundations) for each in sets}


async def _plan(
    cluster: clusters.Cluster, contents: setfiles.Contents, written: setfiles.SetFile
) -> _Planned:
    key = written.key
    live = await cluster.own.get(resources.SETS, *key) or {}
    status = live.get("status") or {}
    try:
        stored = read_stored(live)
    except inventory.Unreadable as error:
        raise Trouble(str(error)) from None
    # An apply leaves the annotations that were added with `kubectl annotate`.
    written = dataclasses.replace(written, notes=objects.annotations(live) | written.notes)
    entries = {entry.id: entry for entry in stored.entries}
    given = dataclasses.replace(
        await building.inputs_of(written, contents, functools.partial(sources.get, cluster.own)),
        status=status,
        entries=entries,
        find=installs.finder(cluster, cluster.own, key.namespace),
        sign=signing.predictor(cluster, entries),
    )
    plan, rendered, built = await building.build(given, cluster.catalog)
    history = History.of(status)
    if written.spec.suspend or names.SUSPEND in written.notes:
        terminal.complain("warning", f"{key.title} is suspended: changes wait until it is resumed")
    if number := status.get("rolledBackTo"):
        terminal.complain(
            "warning",
            f"{key.title} is rolled back to {history.title(number)}. The changes shown are made only when a "
            "new release, a change of the spec or a new requested-at ends the rollback",
        )
    account, warning = await manifest_sets.nearest_account(cluster, key, written.spec.service_account_name)
    if warning:
        terminal.complain("warning", warning)
    history = built.added_to(history, written.spec, now=0)
    return _Planned(written, live, stored, plan, history, rendered.manifests, account)


def _after_apply(key: names.Key, service_account: str | None, stored: Stored, plan: steps.Plan) -> PlannedSet:
    """Return a set with the inventory that its new plan would give the set."""
    ledger = Ledger(stored.entries, {})
    ledger.align(plan.steps)
    return PlannedSet(key, service_account, ledger.entries)


def _claims(cluster: clusters.Cluster, in_files: Sequence[PlannedSet]) -> ClaimIndex:
    """Return the claims as they would be after the apply, so that a move is not taken for a prune."""
    reader = manifest_sets.UserReader(cluster, {each.key.namespace for each in in_files})
    claims = ClaimIndex(cluster, reader, with_unplanned=False)
    for each in in_files:
        claims.add(each)
    return claims


def _warn_of_contests(in_files: Sequence[PlannedSet]) -> None:
    """Warn of each new object that two sets would race for."""
    wanted_by = collections.defaultdict(list)
    for each in in_files:
        for id_, entry in each.entries.items():
            if not entry.leaving and not entry.fields_hash:
                wanted_by[id_].append(str(each.key))
    for id_, keys in wanted_by.items():
        if len(keys) > 1:
            terminal.complain(
                "warning", f"{id_} is in {' and '.join(keys)}: only the first to apply it gets it"
            )


def _foundations(bodies: Iterable[Json], sets: Iterable[setfiles.SetFile]) -> _Foundations:
    # A set can only be applied once its own namespace and our CRDs exist.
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
    cluster: clusters.Cluster, planned: _Planned, claims: ClaimIndex, foundations: _Foundations
) -> list[PredictedChange]:
    written = planned.written
    status = planned.live.get("status") or {}
    request = Request(requested_at=written.notes.get(names.REQUESTED_AT))
    plan = await _with_old_secrets(cluster, planned)

    def promised(id_: ObjectId) -> list[ObjectId]:
        return [foundations[key] for key in (id_.namespace, id_.group_kind) if key in foundations]

    policy = inputs.policy(written.spec, request, planned.history)
    attempt = inputs.new_attempt(request, status, planned.history) or NewAttempt()
    actor = Actor(cluster, claims, written.key, planned.account, policy.adopt)
    return _changes(plan, await Prediction(actor, planned.stored, plan, policy, attempt, promised).run())


def _changes(plan: steps.Plan, previews: Mapping[ObjectId, Preview]) -> list[PredictedChange]:
    """Return a change for each object of the plan, and for each leaving object that would be touched."""
    found = (PredictedChange(id_, preview, plan.steps.get(id_)) for id_, preview in previews.items())
    return [each for each in found if each.step or each.differs]


async def _with_old_secrets(cluster: clusters.Cluster, planned: _Planned) -> steps.Plan:
    """Return the plan, with the steps marked as secret whose live objects came from a Secret source."""
    was_secret = await masking.from_secret_sources(cluster.own, planned.live)
    plan = planned.plan
    ids = (entry.id for entry in planned.stored.entries if entry.id in plan.steps and was_secret(entry.id))
    marked = {id_: dataclasses.replace(plan.steps[id_], secret=True) for id_ in ids}
    return dataclasses.replace(plan, steps=plan.steps | marked)
