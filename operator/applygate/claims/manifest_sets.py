"""The first source of claims: the inventories in the statuses of ManifestSets."""

import contextlib
import math
import re
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import orjson

from applygate.kube import access, resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import conditions, inventory, managers, names, times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId, dig
from applygate.model.reasons import Reason
from applygate.model.results import is_restored

# A set's sources, or its operator, may arrive after the set. After this long, no other set waits for them.
SOURCE_SECONDS = 30.0
_ESCAPE = re.compile(r"\\(?:[xuU]|\r?\n)")  # a YAML escape can spell a name that a text search misses
IsKnown = Callable[[Json], bool]  # whether this process has a set's generation in memory, given its metadata


class Unplanned(NamedTuple):
    """A set whose latest spec has no plan yet, so that its next inventory is not known."""

    key: names.Key
    service_account: str | None
    text: str  # the inline manifests
    has_other_objects: bool  # sources, patches or escapes may bring objects that `text` does not show
    until: float  # when other sets stop waiting for the plan

    @classmethod
    def of(cls, key: names.Key, spec: Json, until: float = math.inf) -> "Unplanned":
        """Describe a set by its spec."""
        written = spec.get("manifestsYaml") or ""
        has_other_objects = spec.get("manifestsFrom") or spec.get("patches") or _ESCAPE.search(written)
        text = written + orjson.dumps(spec.get("manifests")).decode()
        return cls(key, spec.get("serviceAccountName"), text, bool(has_other_objects), until)

    def could_list(self, id_: ObjectId) -> bool:
        """Return whether the set's plan may have an object, and is still worth waiting for."""
        return (self.has_other_objects or id_.name in self.text) and time.time() < self.until

    def spells_out(self, id_: ObjectId) -> bool:
        """Return whether the inline manifests have an object's kind and name."""
        pairs = (("kind", id_.kind), ("name", id_.name))
        return all(
            re.search(rf"""\b{key}["']?:\s*["']?{re.escape(value)}(?![-.:\w])""", self.text)
            for key, value in pairs
        )


class Claimant(NamedTuple):
    """A set that has an object in its plan."""

    key: names.Key
    service_account: str | None
    takes: bool  # False if the set only uses the object, as with IfNotPresent


@dataclass
class Survey:
    """What the stored ManifestSets want, as far as this process does not know them better."""

    claimants: dict[ObjectId, list[Claimant]] = field(default_factory=dict)
    unplanned: list[tuple[Json, Unplanned]] = field(default_factory=list)  # each with the set's metadata

    def add(self, body: Json) -> None:
        """Add the claims of a stored set."""
        key = names.Key.of(body)
        for entry in _wanted_by(body):
            claimant = Claimant(key, body["spec"].get("serviceAccountName"), takes=not entry.foreign)
            self.claimants.setdefault(entry.id, []).append(claimant)
        now = time.time()
        if _is_unplanned(body, now):
            metadata = body["metadata"]
            identity = {each: metadata[each] for each in ("namespace", "name", "uid", "generation")}
            # The set may have no operator at all, as with a mistyped shard label, so the wait must end.
            writes = [each.get("time") for each in managers.entries(body) if not each.get("subresource")]
            changed = max(times.parse(each) or 0 for each in (metadata["creationTimestamp"], *writes))
            until = min(changed, now) + SOURCE_SECONDS
            self.unplanned.append(({"metadata": identity}, Unplanned.of(key, body["spec"], until)))


class Reader(Protocol):
    """A way to read the stored ManifestSets, and to act as their service accounts."""

    def stored_sets(self, is_known: IsKnown) -> AsyncIterator[Json]:
        """Yield the sets that this process does not know from memory. A list that fails raises ApiError."""

    async def account(self, key: names.Key, service_account: str | None) -> access.Account:
        """Return the account whose rights decide what a set may write."""


@dataclass(frozen=True)
class OperatorReader:
    """Reads as the operator: the sets of other shards, and this shard's sets whose change
    is still on its way.
    """

    cluster: Cluster
    own_shard: str  # a label selector
    other_shards: str  # a label selector

    async def stored_sets(self, is_known: IsKnown) -> AsyncIterator[Json]:
        own = self.cluster.own
        for namespace in self.cluster.namespaces or ("",):
            query = {"labelSelector": self.other_shards, "limit": "50"}
            async for page in own.pages(resources.SETS, namespace, query):
                for body in page["items"]:
                    yield body
            async for page in own.pages(
                resources.SETS, namespace, {"labelSelector": self.own_shard}, metadata_only=True
            ):
                for metadata in page["items"]:
                    if not is_known(metadata) and (
                        body := await own.get(resources.SETS, *names.Key.of(metadata))
                    ):
                        yield body

    async def account(self, key: names.Key, service_account: str | None) -> access.Account:
        return access.for_set(self.cluster.client, key.namespace, service_account)


@dataclass(frozen=True)
class UserReader:
    """Reads as the user of a command: the sets of all namespaces if allowed, or else those
    of `namespaces`.
    """

    cluster: Cluster
    namespaces: Collection[str]
    _accounts: dict[tuple[str, str | None], access.Account] = field(default_factory=dict)

    async def stored_sets(self, is_known: IsKnown) -> AsyncIterator[Json]:
        found = await self._list("")
        if found is None:
            found = [body for each in sorted(self.namespaces) for body in await self._list(each) or ()]
        for body in found:
            if not is_known(body):
                yield body

    async def account(self, key: names.Key, service_account: str | None) -> access.Account:
        name = key.namespace, service_account
        if name not in self._accounts:
            self._accounts[name], _ = await nearest_account(self.cluster, key, service_account)
        return self._accounts[name]

    async def _list(self, namespace: str) -> list[Json] | None:
        try:
            return await self.cluster.own.list(resources.SETS, namespace, {"limit": "50"})
        except ApiError as error:
            if error.code not in (403, 404):  # 404: the CRDs are not installed
                raise
            return None


async def nearest_account(
    cluster: Cluster, key: names.Key, name: str | None
) -> tuple[access.Account, str | None]:
    """Return a set's service account if the user can impersonate it.

    Otherwise return the user, and a warning.
    """
    theirs = access.for_set(cluster.client, key.namespace, name)
    if why := await _why_unusable(cluster, key, name, theirs):
        warning = f"checked with your rights, not those of {theirs.user}: {why}"
        return access.Account(cluster.client, None, theirs.confined), warning
    return theirs, None


async def _why_unusable(
    cluster: Cluster, key: names.Key, name: str | None, theirs: access.Account
) -> str | None:
    try:
        await theirs.may("get", resources.SETS, *key)  # anyone may ask, so a 403 is about impersonation
    except ApiError as error:
        if error.code != 403:
            raise
        return "you may not impersonate it"
    if not name:
        installed = await cluster.catalog.resolve(resources.SETS.api_version, resources.SETS.kind)
        return None if installed else "applygate is not installed yet"
    with contextlib.suppress(ApiError):  # the right to impersonate does not include the right to read
        if await cluster.own.get(resources.SERVICE_ACCOUNTS, key.namespace, name, metadata_only=True) is None:
            return "that account does not exist yet"
    return None


async def get(cluster: Cluster, reader: access.Account, key: names.Key) -> Json | None:
    """Read a ManifestSet. If the CRD is not installed there is none, whatever the reader's rights."""
    try:
        return await reader.get(resources.SETS, *key)
    except ApiError as error:
        if error.code == 403 and not await cluster.catalog.resolve(names.API_VERSION, names.SET_KIND):
            return None
        raise


def holds(body: Json, id_: ObjectId) -> bool:
    """Return whether a stored set claims an object. An inventory that cannot be read counts as a claim."""
    lines = (line for line in dig(body, "status", "inventory") or () if f" {id_.kind} " in line)
    try:
        return any(entry.id == id_ and inventory.is_claim(entry) for entry, _ in map(inventory.decode, lines))
    except inventory.Unreadable:
        return True


def _is_unplanned(body: Json, now: float) -> bool:
    """Return whether a stored set's inventory does not match its spec yet, and soon may."""
    metadata = body["metadata"]
    status = body.get("status") or {}
    if "deletionTimestamp" in metadata:
        return False
    if status.get("observedGeneration") != metadata["generation"] or is_restored(metadata["uid"], status):
        return True
    if conditions.find(status, "Applied").get("reason") == Reason.SOURCE_NOT_READY:
        return now < (times.parse(status.get("waitingSince")) or 0) + SOURCE_SECONDS
    return "inventory" not in status and not conditions.holds(status, "Stalled")


def _wanted_by(body: Json) -> Iterator[Entry]:
    """Yield the objects that a stored set has in its plan and does not own."""
    for line in dig(body, "status", "inventory") or ():
        if " Applied " in line and " x" not in line:  # most lines, and decoding is slow
            continue
        # A line that a newer version wrote must not stop the prunes of every other set.
        with contextlib.suppress(inventory.Unreadable):
            entry = inventory.decode(line).entry
            if inventory.is_wanted(entry):
                yield entry
