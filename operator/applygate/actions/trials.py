"""The dry runs by which an update of one live object is worked out."""

import hashlib
from collections.abc import Awaitable
from typing import Any

import orjson

from applygate.actions import extras, refusals
from applygate.actions.actor import Actor
from applygate.kube import client as http
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import managers, objects
from applygate.model.objects import Json, Path, dig
from applygate.model.reasons import Reason
from applygate.render import values

_MOST_REWRITES = 40
_API_SERVICE = ("apiregistration.k8s.io", "APIService")
_LONGEST_NAME = 52  # of a CronJob, which has the tightest limit


class Trials:
    """Each trial gives the object that the server would store, or its refusal.

    A conflict or an outage is raised instead, since it says nothing about the object.
    """

    def __init__(self, actor: Actor, resource: Resource, live: Json) -> None:
        self._actor, self._resource, self.live = actor, resource, live
        # Ends the name that a trial create goes by, as the object's own is taken.
        self._suffix = hashlib.sha256(live["metadata"].get("uid", "").encode()).hexdigest()[:5]
        self._rewrites = 0
        self._relabels = False
        self._fresh: Json | ApiError | None = None

    def can_ask(self) -> bool:
        """Whether a search may go on. The dry runs of one update are bounded."""
        return self._rewrites < _MOST_REWRITES

    def may_copy(self, path: Path, value: Any) -> bool:
        """Whether a value of a trial create suits the live object: it is not allocated, or from the name."""
        if self._resource.group_kind == extras.SERVICE and path[-1] in ("ipFamilies", "ipFamilyPolicy"):
            # Only a headless Service gets a family that the cluster lacks. For others, the server panics.
            headless = (dig(each, "spec", "clusterIP") == "None" for each in (self.live, self._fresh))
            return len(set(headless)) == 1
        is_allocated = extras.is_allocated(self._resource.group_kind, path, value)
        return not is_allocated and self._suffix.encode() not in orjson.dumps(value)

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
        account, manager = self._actor.account, self._actor.manager
        managed = self.managed if self._relabels else None
        return await _tried(
            account.rewrite(self._resource, self.live, target, manager, dry=True, managed=managed)
        )

    async def fresh(self, body: Json) -> Json | ApiError:
        """A create of the manifest that is being applied. It is made once."""
        if self._fresh is None:
            self._fresh = await self.create(body)
        return self._fresh

    @property
    def is_valid_as_new(self) -> bool:
        """Whether `fresh` has been asked, and passed."""
        return isinstance(self._fresh, dict)

    async def create(self, body: Json) -> Json | ApiError:
        """A create, under another name and without the addresses and ports that the live object holds."""
        body = values.copy(body)
        without_allocated(body, self.live)
        self._rename(body)
        try:
            return (await self._actor.account.create(self._resource, body, self._actor.manager, True)).body
        except ApiError as error:
            if error.code == 0:
                raise
            return error  # whatever stops a create need not stop the update

    def _rename(self, body: Json) -> None:
        metadata, kind = body["metadata"], self._resource.group_kind
        if kind in (objects.CRD, _API_SERVICE):  # their names must spell a part of their spec
            first, dot, group = metadata["name"].partition(".")
            first = first[:_LONGEST_NAME] + self._suffix
            holder = dig(body, "spec", "names") if kind == objects.CRD else body.get("spec")
            if isinstance(holder, dict):
                holder["plural" if kind == objects.CRD else "version"] = first
            metadata["name"] = first + dot + group
        else:
            name = metadata["name"]
            room = max(len(name), _LONGEST_NAME) - len(self._suffix) - 1
            metadata["name"] = f"{name[:room].rstrip('.-')}-{self._suffix}"


def without_allocated(body: Json, live: Json) -> None:
    """Take out of a trial object the addresses and ports that it would have to share with the live one."""
    kind, spec, live_spec = objects.identify(live).group_kind, body.get("spec"), live.get("spec")
    if kind != extras.SERVICE or not isinstance(spec, dict) or not isinstance(live_spec, dict):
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
