"""The dry runs by which an update of one live object is worked out."""

from collections.abc import Awaitable

from applygate.actions import refusals
from applygate.actions.actor import Actor
from applygate.actions.update import extras
from applygate.kube import client as http
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import managers, objects
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason

_MOST_REWRITES = 40


class Trials:
    """Each trial gives the object that the server would store, or its refusal.

    A conflict or an outage is raised instead, since it says nothing about the object.
    """

    def __init__(self, actor: Actor, resource: Resource, live: Json) -> None:
        self._actor = actor
        self._resource = resource
        self.live = live
        self._rewrites = 0
        self._relabels = False

    def can_ask(self) -> bool:
        """Whether a search may go on. The dry runs of one update are bounded."""
        return self._rewrites < _MOST_REWRITES

    def relabel_managers(self) -> None:
        """Have patches say that every manager wrote in the live object's API version.

        The server cannot merge, and forgets all managers, once it fails to convert to one of their versions.
        """
        self._relabels = True

    @property
    def managed(self) -> list[Json]:
        """The managedFields that a patch starts from."""
        version = {"apiVersion": self.live["apiVersion"]} if self._relabels else {}
        return [each | version for each in managers.entries(self.live)]

    async def apply(self, body: Json) -> Json | ApiError:
        """A server-side apply over the live object."""
        body = body | {"metadata": body["metadata"] | objects.preconditions(self.live)}
        return await _tried(self._actor.account.apply(self._resource, body, self._actor.manager, dry=True))

    async def rewrite(self, target: Json) -> Json | ApiError:
        """A patch that turns the live object into this one, whoever holds its fields."""
        self._rewrites += 1
        account = self._actor.account
        manager = self._actor.manager
        managed = self.managed if self._relabels else None
        return await _tried(
            account.rewrite(self._resource, self.live, target, manager, dry=True, managed=managed)
        )


def without_allocated(body: Json, live: Json) -> None:
    """Take out of a trial object the addresses and ports that it would have to share with the live one."""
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


async def _tried(request: Awaitable[http.Reply]) -> Json | ApiError:
    try:
        return (await request).body
    except ApiError as error:
        if refusals.reason(error) == Reason.UNAVAILABLE and not refusals.may_be_failed_merge(error):
            raise
        return error
