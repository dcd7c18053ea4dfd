"""Connects a command to the cluster for one set of plain manifests, with the user's own rights."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass

from applygate.claims import inventory_secret, manifest_sets
from applygate.claims.index import ClaimIndex
from applygate.cli import options
from applygate.cli.exits import Trouble
from applygate.engine.engine import Environment
from applygate.kube import cluster as clusters
from applygate.kube.access import USUAL_WRITES, WriteOptions
from applygate.kube.errors import ApiError
from applygate.model import inventory, names
from applygate.model.limiter import FairLimiter
from applygate.model.objects import Json, ObjectId
from applygate.observe.command_cache import CommandCache
from applygate.probes import tools
from applygate.workers.pool import Pool


@dataclass(frozen=True)
class Session:
    """A connection to the cluster, and the set that the command acts for."""

    cluster: clusters.Cluster
    key: names.CommandKey  # the name is empty without --set
    has_explicit_namespace: bool  # -n was given

    async def refuse_if_taken_over(self) -> bool:
        """Raise Trouble if a ManifestSet has this set's name. Returns False if the user may not find out."""
        try:
            found = await manifest_sets.get(self.cluster, self.cluster.own, self.key)
        except ApiError as error:
            if error.code != 403:
                raise
            return False
        if found:
            raise Trouble(
                f"{self.key} is a ManifestSet, so its objects are the operator's. "
                f"Change that resource instead, and see it with `applygate status mset/{self.key.name}`"
            )
        return True

    async def read_secret(self) -> Json | None:
        """Return the set's inventory Secret. Raises Trouble if a ManifestSet has taken over."""
        await self.refuse_if_taken_over()
        return await inventory_secret.get(self.cluster.own, self.key)

    def no_such_set(self) -> Trouble:
        """Return the error for a --set that has no inventory."""
        return Trouble(f"there is no set {self.key.name} in the namespace {self.key.namespace}")

    def claims(self) -> ClaimIndex:
        """Return an index of what other sets claim, as far as the user may read them."""
        return ClaimIndex(self.cluster, manifest_sets.UserReader(self.cluster, [self.key.namespace]))

    @contextlib.asynccontextmanager
    async def environment(self, ids: Iterable[ObjectId]) -> AsyncIterator[Environment]:
        """Yield an environment for an engine that works on these objects."""
        cache = CommandCache(self.cluster, names.owner_value(self.key), ids)
        shared = tools.ProbeTools(self.cluster, Pool(1, tools.CEL_MEMORY))
        try:
            yield Environment(shared, cache, self.claims(), FairLimiter(), self.cluster.own)
        finally:
            cache.close()
            await shared.cel.close()


@contextlib.asynccontextmanager
async def connect(
    where: options.Where,
    set_name: str | None,
    seconds: float | None = None,
    writes: WriteOptions = USUAL_WRITES,
) -> AsyncIterator[Session]:
    """Connect to the cluster. `set_name` is the value of --set, and `seconds` that of --timeout."""
    async with where.connect(seconds) as cluster:
        namespace = await where.namespace_in(cluster)
        # The user may have no rights outside this namespace.
        narrowed = dataclasses.replace(cluster, namespaces=(namespace,), write_options=writes)
        yield Session(narrowed, names.CommandKey(namespace, set_name or ""), bool(where.namespace))


def record_in(secret: Json | None) -> inventory_secret.Record:
    """Return the contents of an inventory Secret. Raises Trouble if the Secret cannot be read."""
    try:
        return inventory_secret.decode(secret)
    except inventory.Unreadable as error:
        raise Trouble(f"{error}. It is left as it is") from None
