"""Which set would claim what once the files are applied, so that a move is not taken for a prune."""

import collections
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from applygate.claims import index, survey
from applygate.cli import terminal
from applygate.cli.diff import account
from applygate.engine.contract import Stored
from applygate.engine.ledger import Ledger
from applygate.kube import access, resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import names, objects
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.plan import steps


@dataclass(frozen=True)
class FileSet:
    """A set as a `Peer` whose inventory stands still."""

    key: names.Key
    account: access.Account
    entries: Mapping[ObjectId, Entry]
    unplanned: survey.Unplanned | None = None
    is_planned = True

    @classmethod
    def of(cls, key: names.Key, account: access.Account, stored: Stored, plan: steps.Plan) -> "FileSet":
        """A set of the files, with the inventory that its new plan would give it."""
        ledger = Ledger(stored.entries, {})
        ledger.align(plan.steps)
        return cls(key, account, ledger.entries)

    def has_seen(self, uid: str, generation: int) -> bool:
        return True

    def retry(self, id_: ObjectId) -> None:
        """Nothing is applied here, so there is nothing to retry."""


async def gather(
    cluster: Cluster, in_files: Sequence[FileSet], with_unplanned: bool = False
) -> index.SetClaims:
    """The claims of the files' sets, and of the live sets that want an object which one of them drops.

    `with_unplanned` adds the live sets that may come to want one.
    """
    known = index.SetClaims(cluster)
    for each in in_files:
        known.add(each, each.entries)
    _warn_of_contests(in_files)
    leaving = {id_ for each in in_files for id_, entry in each.entries.items() if entry.leaving}
    keys = {each.key for each in in_files}
    if leaving:
        for body in await _live_sets(cluster, {key.namespace for key in keys}):
            key = names.Key(*objects.identify(body)[2:])
            is_unplanned = with_unplanned and survey.is_unplanned(body, time.time())
            if key not in keys and (
                is_unplanned or any(entry.id in leaving for entry in survey.wanted_by(body))
            ):
                theirs, _ = await account.nearest(cluster, key, body["spec"].get("serviceAccountName"))
                entries = {entry.id: entry for entry in survey.wanted_by(body)}
                spec = survey.Unplanned.of_stored(cluster.client, body)._replace(account=theirs)
                known.add(FileSet(key, theirs, entries, spec if is_unplanned else None), entries)
    return known


async def _live_sets(cluster: Cluster, namespaces: set[str]) -> list[Json]:
    """All the sets that the user may list: everywhere, or else in these namespaces."""
    found: list[Json] = []
    for namespace in ("", *sorted(namespaces)):
        try:
            found += await cluster.own.list(resources.SETS, namespace, {"limit": "50"})
        except ApiError as error:
            if error.code not in (403, 404):  # our CRDs may not be installed
                raise
        else:
            if not namespace:
                break
    return found


def _warn_of_contests(in_files: Sequence[FileSet]) -> None:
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
