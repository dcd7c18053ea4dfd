"""Before a deletion: what the sets that this process does not know, or knows too late, may want."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from applygate.kube import access, resources
from applygate.kube.client import Client
from applygate.kube.cluster import Cluster
from applygate.model import conditions, inventory, managers, names, objects, times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId, dig
from applygate.model.reasons import Reason
from applygate.model.results import is_restored

_FRESH_SECONDS = 0.5
# A set's sources, or its operator, may be a little behind it. After this long, the set delays nobody.
SOURCE_SECONDS = 30.0
_ESCAPE = re.compile(r"\\(?:[xuU]|\r?\n)")  # by which a name could be in a text without showing


class Unplanned(NamedTuple):
    """A set whose latest spec is not planned, so that what it will list is not known."""

    key: names.Key
    account: access.Account
    text: str  # its inline manifests
    is_open: bool  # sources or patches can bring other objects
    until: float = math.inf  # when to stop waiting for it

    @classmethod
    def of(cls, client: Client, key: names.Key, spec: Json, until: float = math.inf) -> "Unplanned":
        """From the set's spec, as the server has it."""
        written = spec.get("manifestsYaml") or ""
        is_open = spec.get("manifestsFrom") or spec.get("patches") or _ESCAPE.search(written)
        text = written + orjson.dumps(spec.get("manifests")).decode()
        account = access.for_set(client, key.namespace, spec.get("serviceAccountName"))
        return cls(key, account, text, bool(is_open), until)

    @classmethod
    def of_stored(cls, client: Client, body: Json) -> "Unplanned":
        """From a set that this process does not run. Nobody may, so the wait for it ends."""
        key = names.Key(body["metadata"]["namespace"], body["metadata"]["name"])
        writes = [each.get("time") for each in managers.entries(body) if not each.get("subresource")]
        changed = max(times.parse(each) or 0 for each in (body["metadata"]["creationTimestamp"], *writes))
        return cls.of(client, key, body["spec"], min(changed, time.time()) + SOURCE_SECONDS)

    def could_list(self, id_: ObjectId) -> bool:
        """Whether the set may list an object once it is planned, and is still worth waiting for."""
        return (self.is_open or id_.name in self.text) and time.time() < self.until

    def spells_out(self, id_: ObjectId) -> bool:
        """Whether its inline manifests have this kind and this name."""
        pairs = (("kind", id_.kind), ("name", id_.name))
        return all(
            re.search(rf"""\b{key}["']?:\s*["']?{re.escape(value)}(?![-.:\w])""", self.text)
            for key, value in pairs
        )


class Lister(NamedTuple):
    """A set that has an object in its plan, and whose rights decide whether that counts."""

    key: names.Key
    account: access.Account
    takes: bool  # or else it has found the object there, and only relies on it


@dataclass
class Findings:
    """What one survey has found."""

    began: float
    seconds: float = 0.0  # that it took
    listers: dict[ObjectId, list[Lister]] = field(default_factory=dict)
    unplanned: list[tuple[Json, Unplanned]] = field(default_factory=list)  # each after its metadata

    def is_fresh(self, not_before: float) -> bool:
        """Whether they still serve. Among many sets they serve longer, or surveys would never pause."""
        return self.began >= not_before and time.time() < self.began + max(_FRESH_SECONDS, 3 * self.seconds)


async def take(
    cluster: Cluster, mine: str | None, elsewhere: str | None, is_known: Callable[[Json], bool]
) -> Findings:
    """Read the other shards' sets, and those of ours whose generation `is_known` has not seen.

    `mine` and `elsewhere` are label selectors. A list that fails is raised, and never taken for an empty one.
    """
    found = Findings(time.time())

    async def of_other_shards(namespace: str, selector: str) -> None:
        async for page in cluster.own.pages(
            resources.SETS, namespace, {"labelSelector": selector, "limit": "50"}
        ):
            for body in page["items"]:
                _note(found, cluster.client, body)

    async def of_ours(namespace: str, selector: str) -> None:
        async for page in cluster.own.pages(
            resources.SETS, namespace, {"labelSelector": selector}, brief=True
        ):
            for brief in (each for each in page["items"] if not is_known(each)):
                if body := await cluster.own.get(resources.SETS, *objects.identify(brief)[2:]):
                    _note(found, cluster.client, body)

    parts = [(of_other_shards, elsewhere), (of_ours, mine)]
    await asyncio.gather(
        *(
            read(each, selector)
            for each in cluster.namespaces or ("",)
            for read, selector in parts
            if selector
        )
    )
    found.seconds = time.time() - found.began
    return found


def _note(found: Findings, client: Client, body: Json) -> None:
    key = names.Key(*objects.identify(body)[2:])
    account = access.for_set(client, key.namespace, body["spec"].get("serviceAccountName"))
    for entry in wanted_by(body):
        found.listers.setdefault(entry.id, []).append(Lister(key, account, takes=not entry.foreign))
    if is_unplanned(body, found.began):
        identity = {each: body["metadata"][each] for each in ("namespace", "name", "uid", "generation")}
        found.unplanned.append(({"metadata": identity}, Unplanned.of_stored(client, body)))


def is_unplanned(body: Json, now: float) -> bool:
    """Whether a stored set's inventory is not yet that of its spec, and may soon be."""
    metadata = body["metadata"]
    status = body.get("status") or {}
    if "deletionTimestamp" in metadata:
        return False
    if status.get("observedGeneration") != metadata["generation"] or is_restored(metadata["uid"], status):
        return True
    if conditions.find(status, "Applied").get("reason") == Reason.SOURCE_NOT_READY:
        return now < (times.parse(status.get("waitingSince")) or 0) + SOURCE_SECONDS
    return "inventory" not in status and not conditions.holds(status, "Stalled")


def wanted_by(body: Json) -> Iterator[Entry]:
    """What a stored set has in its plan, and does not hold: it waits to take it, or only relies on it."""
    for line in dig(body, "status", "inventory") or ():
        # One set that a newer version wrote must not stop every prune here.
        with contextlib.suppress(inventory.Unreadable):
            if (" Applied " not in line or " x" in line) and inventory.is_wanted(
                entry := inventory.decode(line)[0]
            ):
                yield entry
