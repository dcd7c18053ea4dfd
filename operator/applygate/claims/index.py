"""Which set holds an object, and which one is waiting to take it, by the sets' inventories.

A set is a ManifestSet, or else what `applygate apply --set` has applied under that name.
"""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

from applygate.actions.actor import Interest
from applygate.claims import command_claims, survey
from applygate.kube import access, resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import inventory, names, objects, ownership
from applygate.model.inventory import Entry, is_claim
from applygate.model.objects import Json, ObjectId, dig


class Peer(Protocol):
    """A set that this process knows from its memory, which is ahead of the stored status."""

    @property
    def key(self) -> names.Key: ...
    @property
    def account(self) -> access.Account: ...
    @property
    def entries(self) -> Mapping[ObjectId, Entry]: ...
    @property
    def is_planned(self) -> bool:
        """Whether `entries` are those of its latest spec."""

    @property
    def unplanned(self) -> survey.Unplanned | None:
        """What is known of that spec, while `entries` may yet come to follow it."""

    def has_seen(self, uid: str, generation: int) -> bool:
        """Whether it is the set with this UID, at this generation or a later one."""

    def retry(self, id_: ObjectId) -> None:
        """Try this object again at once: its holder is ready to let go."""


class SetClaims:
    """The engine's `Claims` for ManifestSets. An index finds the sets that list an object."""

    def __init__(self, cluster: Cluster, elsewhere: str | None = None, mine: str | None = None) -> None:
        """`elsewhere` is the label selector of the sets that other shards run, and `mine` that of ours."""
        self._cluster = cluster
        self._elsewhere = elsewhere
        self._mine = mine
        self.local: dict[str, Peer] = {}  # by the value of the owner label
        self._listed: dict[str, tuple[ObjectId, ...]] = {}  # what each of them may claim
        self._listers: dict[ObjectId, tuple[str, ...]] = {}  # the same, the other way round
        # These three are of the last survey, which serves all the objects of a prune.
        self._findings = survey.Findings(began=0.0)
        self._behind: list[Peer] = []  # the local sets that were not planned
        self._rights: dict[tuple[access.Account, Resource, str, str], bool] = {}
        self._lock = asyncio.Lock()
        self._of_commands = command_claims.Waiting(cluster.own)

    def add(self, peer: Peer, ids: Iterable[ObjectId]) -> None:
        """Take in a set and all that it may claim, in place of any earlier set of that name."""
        self.local[names.owner_value(peer.key)] = peer
        self.update(peer, ids)

    def update(self, peer: Peer, ids: Iterable[ObjectId]) -> None:
        """Note all that a set may claim from now on, unless a later one has taken its place."""
        owner = names.owner_value(peer.key)
        if self.local.get(owner) is not peer:
            return
        self._unlist(owner)
        self._listed[owner] = tuple(ids)
        alone = (owner,)  # shared by nearly all of its objects, which saves memory
        for id_ in self._listed[owner]:
            self._listers[id_] = self._listers.get(id_, ()) + alone

    def remove(self, peer: Peer) -> None:
        """Forget a set, unless a later one of the same name has taken its place."""
        owner = names.owner_value(peer.key)
        if self.local.get(owner) is peer:
            del self.local[owner]
            self._unlist(owner)

    async def holder(self, live: Json, account: access.Account) -> names.Key | None:
        """The set whose label the object has, while that set exists and lists it, or may not be read."""
        owner = ownership.owner(live)
        id_ = objects.identify(live)
        if (peer := self.local.get(owner)) and (peer.entries or peer.is_planned):
            return peer.key if is_claim(peer.entries.get(id_)) else None
        key = names.Key(*objects.annotations(live).get(names.OWNER_NAME, "").partition("/")[::2])
        if names.owner_value(key) != owner:
            return None
        reader = self._cluster.observer(account, key.namespace)
        try:
            body = await get_set(self._cluster, reader, key)
        except ApiError as error:
            if error.code != 403:
                raise
            return key
        if body and "inventory" in (body.get("status") or ()):
            return key if _lists(body, id_) else None
        key = names.CommandKey(*key)
        return key if await command_claims.holds(reader, key, id_) else None

    async def taker(self, id_: ObjectId, resource: Resource, asker: names.Key) -> names.Key | None:
        """Another set that lists the object and may write it: listing alone must not hold up a prune."""
        key = await self._lister(id_, resource, asker, only_takers=True)
        if key and (peer := self.local.get(names.owner_value(key))):
            peer.retry(id_)
        return key

    async def interest(
        self, id_: ObjectId, resource: Resource, asker: names.Key, not_before: float
    ) -> Interest | None:
        """Another set that may write the object, and that lists it or could once its spec is planned."""
        async with self._lock:
            if not self._findings.is_fresh(not_before):
                self._findings = await survey.take(self._cluster, self._mine, self._elsewhere, self._is_known)
                self._behind = [peer for peer in self.local.values() if peer.unplanned]
                self._rights = {}
        # First, so that a set which is planned in between is found by one of the two.
        for each in self._unplanned():
            # A set that nothing plans holds up no prune for long, but keeps the objects that it spells out.
            is_awaited = each.could_list(id_)
            is_wanted = is_awaited or (time.time() >= each.until and each.spells_out(id_))
            if each.key != asker and is_wanted and await self._could_write(each, resource, id_):
                return Interest(each.key, is_certain=not is_awaited)
        key = await self._lister(id_, resource, asker, only_takers=False)
        return Interest(key, is_certain=True) if key else None

    def _is_known(self, body: Json) -> bool:
        """Whether this process has heard of that generation of a set, and so knows better than its status."""
        metadata = body["metadata"]
        peer = self.local.get(names.owner_value(names.Key(metadata["namespace"], metadata["name"])))
        return peer is not None and peer.has_seen(metadata["uid"], metadata["generation"])

    def _unplanned(self) -> Iterator[survey.Unplanned]:
        yield from filter(None, (peer.unplanned for peer in self._behind))
        for body, as_read in self._findings.unplanned:
            now = self.local[names.owner_value(as_read.key)].unplanned if self._is_known(body) else as_read
            yield from [now] if now else ()

    async def _could_write(self, other: survey.Unplanned, resource: Resource, id_: ObjectId) -> bool:
        """One review serves all the objects of a kind, unless the set is at home among them."""
        name = id_.name if other.key.namespace == id_.namespace else ""
        key = other.account, resource, id_.namespace, name
        if (allowed := self._rights.get(key)) is None:
            allowed = self._rights[key] = await _may_write(other.account, resource, id_._replace(name=name))
        return allowed

    async def _lister(
        self, id_: ObjectId, resource: Resource, asker: names.Key, only_takers: bool
    ) -> names.Key | None:
        peers = filter(None, map(self.local.get, self._listers.get(id_, ())))
        entries = ((peer, peer.entries.get(id_)) for peer in peers)
        listers = [
            survey.Lister(peer.key, peer.account, takes=not entry.foreign)
            for peer, entry in entries
            if entry and not entry.leaving
        ]
        for key, account, takes in listers + self._findings.listers.get(id_, []):
            if key != asker and (takes or not only_takers) and await _may_write(account, resource, id_):
                return key
        for key, entry in await self._of_commands.wanting(id_, asker.namespace):
            is_current = key != asker and names.owner_value(key) not in self.local
            if is_current and not (only_takers and entry.foreign):
                return key
        return None

    def _unlist(self, owner: str) -> None:
        for id_ in self._listed.pop(owner, ()):
            if others := tuple(each for each in self._listers.pop(id_) if each != owner):
                self._listers[id_] = others


async def _may_write(account: access.Account, resource: Resource, id_: ObjectId) -> bool:
    """Whether a set's account may patch an object. One that we cannot act as can take nothing."""
    try:
        return await account.may("patch", resource, *id_[2:])
    except ApiError as error:
        if error.code != 403:
            raise
        return False


async def get_set(cluster: Cluster, reader: access.Account, key: names.Key) -> Json | None:
    """Read a ManifestSet. Without our CRDs there is none, whatever the reader's rights."""
    try:
        return await reader.get(resources.SETS, *key)
    except ApiError as error:
        if error.code == 403 and not await cluster.catalog.resolve(names.API_VERSION, names.SET_KIND):
            return None
        raise


def _lists(body: Json, id_: ObjectId) -> bool:
    """Whether a stored set claims the object. An inventory that cannot be read counts as a claim."""
    lines = (line for line in dig(body, "status", "inventory") or () if f" {id_.kind} " in line)
    try:
        return any(entry.id == id_ and is_claim(entry) for entry, _ in map(inventory.decode, lines))
    except inventory.Unreadable:
        return True
