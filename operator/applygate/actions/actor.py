"""The identity under which objects are written, and the way to compare large objects off the event loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol, TypeVar, TypeVarTuple

from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import names, ownership
from applygate.model.objects import Json, ObjectId
from applygate.observe.cache import Summary
from applygate.plan import steps
from applygate.workers import offload, pool

T = TypeVar("T")
Args = TypeVarTuple("Args")
_SMALL_VALUES = 10_000  # several times a Deployment with its manifest and managedFields
_WORKER_SECONDS = 60.0

# Which existing objects a set may take over. "Untracked" is for releases begun by applygate 0.2.0, and means
# all objects but those of Flux and Argo CD.
Adopt = Literal["Nothing", "Untracked", "Anything"]


class Interest(NamedTuple):
    """Another set that may want an object which we are about to prune."""

    key: names.Key
    is_certain: bool  # True if its plan has the object; False if its latest spec is not planned yet


class Claims(Protocol):
    """Answers which other sets list an object in their inventories."""

    async def holder(self, live: Json, account: Account) -> names.Key | None:
        """Return the set that the object's owner label names, if that set exists and lists the object."""

    async def taker(self, id_: ObjectId, resource: Resource, asker: names.Key) -> names.Key | None:
        """Return a set other than `asker` that lists the object and is allowed to write it."""

    async def interest(
        self, id_: ObjectId, resource: Resource, asker: names.Key, not_before: float
    ) -> Interest | None:
        """Return another set that wants the object or soon may, by data read no earlier than `not_before`."""


@dataclass(frozen=True)
class Actor:
    """A set (or a run of `applygate apply`), with the cluster and service account that it writes with."""

    cluster: Cluster
    claims: Claims
    key: names.Key
    account: Account
    adopt: Adopt = "Nothing"
    # Called with each object that the server returns. It gives the object's summary, if it has made one.
    on_reply: Callable[[Json], Summary | None] = lambda body: None

    @cached_property
    def owner(self) -> str:
        """The value of the owner label on this set's objects. Empty for `apply` without --set."""
        return names.owner_value(self.key)

    @cached_property
    def manager(self) -> str:
        """The name of this set's field manager."""
        return self.account.options.server_side_manager or names.field_manager(self.owner)

    @property
    def is_client_side(self) -> bool:
        """Whether manifests are merged here, as by `kubectl apply`, and not by the server."""
        return not (self.owner or self.account.options.server_side_manager)

    async def resolve(self, step: steps.Step) -> Resource:
        """Look up the kind of a step's object in discovery. Raises a 404 if the kind is not served."""
        resource = await self.cluster.catalog.resolve(step.api_version, step.id.kind)
        kind = f"the kind {step.id.kind} in {step.api_version}"
        if resource is None:
            raise ApiError(404, f"the server does not serve {kind}")
        if resource.namespaced != bool(step.id.namespace):
            scope = "a namespaced" if step.id.namespace else "a cluster-wide"
            raise ApiError(404, f"the server does not serve {kind} as {scope} one, which it was taken for")
        return resource

    async def other_holder(self, live: Json) -> names.Key | None:
        """Return the other set that owns this object, if any."""
        if ownership.owner(live) in ("", self.owner):
            return None
        return await self.claims.holder(live, self.account)


async def off_loop(function: Callable[[*Args], T], *args: *Args) -> T:
    """Call a pure function that compares or merges objects: in a worker, unless its arguments are small.

    Raises ApiError: a 422 if the call exceeds the worker's limits, and a 503 if workers keep being killed.
    """
    ignored = [path for each in args if isinstance(each, steps.Step) for path in each.ignore]
    limit = _SMALL_VALUES // (1 + len(ignored) // 8)  # every path of `drift.ignore` walks the object
    small = all(map(offload.is_simple_path, ignored)) and offload.is_small(args, limit)
    try:
        return await offload.run(function, *args, small=small, timeout=_WORKER_SECONDS)
    except pool.Exceeded as error:
        raise ApiError(422, f"comparing it with the live object was stopped: {error}") from None
    except pool.Interrupted as error:
        raise ApiError(503, f"comparing it with the live object will be tried again: {error}") from None
