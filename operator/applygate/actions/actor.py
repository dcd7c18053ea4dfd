"""Who is writing: one owner, as its account, under its own label and field manager."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import names, ownership
from applygate.model.objects import Json, ObjectId
from applygate.plan import steps

# Whose objects may be taken over. A release that 0.2.0 began takes all but those of Flux and Argo CD.
Adopt = Literal["Nothing", "Untracked", "Anything"]


class Interest(NamedTuple):
    """Another owner that may want an object."""

    key: names.Key
    is_certain: bool  # its plan has the object; or else it has a change that it has not planned yet


class Claims(Protocol):
    """What the other owners list in their inventories."""

    async def holder(self, live: Json, account: Account) -> names.Key | None:
        """The owner whose label the object has, while that owner exists and lists it."""

    async def taker(self, id_: ObjectId, resource: Resource, asker: names.Key) -> names.Key | None:
        """Another owner that lists the object and may write it."""

    async def interest(
        self, id_: ObjectId, resource: Resource, asker: names.Key, not_before: float
    ) -> Interest | None:
        """Another owner that wants the object or may come to, by what was read no earlier than that."""


@dataclass(frozen=True)
class Actor:
    """An owner, with all that it takes to act for it."""

    cluster: Cluster
    claims: Claims
    key: names.Key
    account: Account
    adopt: Adopt = "Nothing"
    on_reply: Callable[[Json], None] = lambda body: None  # told of each object that a reply shows

    @cached_property
    def owner(self) -> str:
        """The value of its owner label."""
        return names.owner_value(self.key)

    @cached_property
    def manager(self) -> str:
        """Its field manager."""
        return names.field_manager(self.owner)

    async def resolve(self, step: steps.Step) -> Resource:
        """The served kind of a step's object. Raises a 404 if there is none."""
        resource = await self.cluster.catalog.resolve(step.api_version, step.id.kind)
        kind = f"the kind {step.id.kind} in {step.api_version}"
        if resource is None:
            raise ApiError(404, f"the server does not serve {kind}")
        if resource.namespaced != bool(step.id.namespace):
            scope = "a namespaced" if step.id.namespace else "a cluster-wide"
            raise ApiError(404, f"the server does not serve {kind} as {scope} one, which it was taken for")
        return resource

    async def other_holder(self, live: Json) -> names.Key | None:
        """The other owner that holds this object, if one does."""
        if ownership.owner(live) in ("", self.owner):
            return None
        return await self.claims.holder(live, self.account)
