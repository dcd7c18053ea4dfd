"""Dry runs of an update to one live object, and a search that uses them to find the fields at fault."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from applygate.actions import api_errors
from applygate.actions.actor import Actor
from applygate.actions.update import extras
from applygate.kube.client import Reply
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import managers, objects
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason

T = TypeVar("T")
_MOST_REWRITES = 40


class DryRuns:
    """Makes dry runs, each of which returns the object that the server would store, or the server's error.

    A conflict or an outage is raised instead, since it says nothing about the manifest.
    """

    def __init__(self, actor: Actor, resource: Resource, live: Json) -> None:
        self._actor = actor
        self._resource = resource
        self.live = live
        self._rewrites = 0
        self._relabels = False

    def can_ask(self) -> bool:
        """Return whether another dry run is allowed. Their number is bounded for each update."""
        return self._rewrites < _MOST_REWRITES

    def relabel_managers(self) -> None:
        """Make later patches set the apiVersion of every managedFields entry to that of the live object.

        If the server cannot convert to the version of one entry, it cannot merge, and drops all
        managedFields.
        """
        self._relabels = True

    @property
    def managed(self) -> list[Json]:
        """The managedFields that a patch starts from."""
        version = {"apiVersion": self.live["apiVersion"]} if self._relabels else {}
        return [each | version for each in managers.entries(self.live)]

    async def apply(self, body: Json) -> Json | ApiError:
        """Dry-run a server-side apply."""
        body = body | {"metadata": body["metadata"] | objects.preconditions(self.live)}
        return await _tried(self._actor.account.apply(self._resource, body, self._actor.manager, dry=True))

    async def rewrite(self, target: Json) -> Json | ApiError:
        """Dry-run a patch that turns the live object into `target`, whoever manages its fields."""
        self._rewrites += 1
        account = self._actor.account
        manager = self._actor.manager
        managed = self.managed if self._relabels else None
        return await _tried(
            account.rewrite(self._resource, self.live, target, manager, dry=True, managed=managed)
        )


def without_allocated(body: Json, live: Json) -> None:
    """Remove from `body` the cluster IPs and node ports that `live` holds, so that a dry run can pass."""
    kind = objects.identify(live).group_kind
    spec = body.get("spec")
    live_spec = live.get("spec")
    if kind != objects.SERVICE or not isinstance(spec, dict) or not isinstance(live_spec, dict):
        return
    for key, value in list(spec.items()):
        if value == live_spec.get(key) and extras.is_allocated(kind, (key,), value):
            del spec[key]
    held = [port.get("nodePort") for port in live_spec.get("ports") or ()]
    for port in spec.get("ports") or ():
        if dig(port, "nodePort") and port["nodePort"] in held:
            del port["nodePort"]


async def _tried(request: Awaitable[Reply]) -> Json | ApiError:
    try:
        return (await request).body
    except ApiError as error:
        if api_errors.reason(error) == Reason.UNAVAILABLE and not api_errors.may_be_failed_merge(error):
            raise
        return error


async def fewest(
    items: list[T], suffices: Callable[[list[T]], Awaitable[bool]], can_ask: Callable[[], bool]
) -> list[T]:
    """Return a minimal subset of `items` that suffices (the QuickXplain algorithm).

    The whole list must suffice, and the empty list must not. Once `can_ask` returns False, all items that are
    still in doubt are included.
    """

    async def among(taken: list[T], doubtful: list[T], taken_grew: bool) -> list[T]:
        if not can_ask():
            return doubtful
        if taken_grew and await suffices(taken):
            return []
        if len(doubtful) == 1:
            return doubtful
        first = doubtful[: len(doubtful) // 2]
        second = doubtful[len(doubtful) // 2 :]
        of_second = await among(taken + first, second, taken_grew=True)
        return await among(taken + of_second, first, taken_grew=bool(of_second)) + of_second

    return await among([], items, taken_grew=False)
