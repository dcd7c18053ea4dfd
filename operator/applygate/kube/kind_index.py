"""List every kind that the server serves, with all the names that kubectl accepts for it.

Aggregated discovery takes two requests, however many groups there are. A server older than 1.30 takes one
more for each group and version.
"""

import asyncio
from collections.abc import Callable, Iterator
from typing import NamedTuple

from applygate.kube import resources
from applygate.kube.client import Client
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.objects import Json, dig, split_api_version

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"
# Wait this long after a change before dropping the index. Discovery has caught up with a CRD by then, and a
# bundle of CRDs costs one new index instead of one for each CRD.
_QUIET_SECONDS = 3.0


class ServedKind(NamedTuple):
    """A kind in one version."""

    resource: Resource
    names: frozenset[str]  # its kind, plural, singular and short names, in lower case
    short_names: frozenset[str] = frozenset()  # those of `names` that are only short names
    categories: frozenset[str] = frozenset()  # such as `all`


class KindIndex:
    """A cache of aggregated discovery, which is fetched on first use and dropped soon after any change."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._request: asyncio.Task[list[ServedKind]] | None = None  # shared by all who ask
        self._listeners: set[Callable[[], None]] = set()
        self._timer: asyncio.TimerHandle | None = None  # runs until the index is dropped
        self._changed_again = False  # since that timer was set

    def listen(self, listener: Callable[[], None]) -> None:
        """Call `listener` whenever the index has been dropped."""
        self._listeners.add(listener)

    def unlisten(self, listener: Callable[[], None]) -> None:
        self._listeners.discard(listener)

    async def kinds(self) -> list[ServedKind]:
        """List the served kinds, each group's preferred version first. There are none if discovery fails."""
        if self._request is None:
            self._request = asyncio.ensure_future(self._fetch())
        return self._request.result() if self._request.done() else await asyncio.shield(self._request)

    def note_change(self) -> None:
        """Schedule the index to be dropped, because a CRD or an APIService has changed."""
        self._changed_again = self._timer is not None
        self._timer = self._timer or asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._drop)

    def _drop(self) -> None:
        self._request = None
        self._timer = None
        if self._changed_again:
            self.note_change()
        for listener in tuple(self._listeners):
            listener()

    async def _fetch(self) -> list[ServedKind]:
        try:
            return await discover(self._client)
        except ApiError:
            self._request = None  # the next caller tries again
            return []


async def discover(client: Client) -> list[ServedKind]:
    """Ask the server for its kinds, in its own order of groups and versions. Raises ApiError."""
    found: list[ServedKind] = []
    for path in ("/api", "/apis"):
        reply = (await client.request("GET", path, accept=_AGGREGATED)).body
        found += _kinds_of(reply)
        # A server without aggregated discovery answers with only the names of its versions.
        versions = (each for group in reply.get("groups") or () for each in group["versions"])
        unlisted = [*(reply.get("versions") or ()), *(each["groupVersion"] for each in versions)]
        for kinds in await asyncio.gather(*(_discover_version(client, each) for each in unlisted)):
            found += kinds
    return found


async def served_version(client: Client, resource: Resource) -> Resource | None:
    """Return the kind in an API version that is served now, or None if there is none. Raises ApiError.

    Use this after a 404 for the kind, when the cache behind `Catalog.resolve_any` may be out of date.
    """
    served = (each.resource for each in await discover(client))
    return next((each for each in served if each.group_kind == resource.group_kind), None)


def _kinds_of(discovery: Json) -> Iterator[ServedKind]:
    for group in discovery.get("items") or ():
        name = dig(group, "metadata", "name") or ""
        for version in group.get("versions") or ():
            for each in version.get("resources") or ():
                if kind := dig(each, "responseKind", "kind"):
                    namespaced = each.get("scope") == "Namespaced"
                    resource = Resource(name, version["version"], kind, each["resource"], namespaced)
                    yield _served(resource, each.get("singularResource"), each)


async def _discover_version(client: Client, api_version: str) -> list[ServedKind]:
    group, version = split_api_version(api_version)
    try:
        listed = (await client.request("GET", resources.prefix(group, version))).body
    except ApiError as error:
        if error.code == 0:
            raise
        return []  # an aggregated API that is down affects only its own kinds
    return [
        _served(
            Resource(group, version, each["kind"], each["name"], each["namespaced"]),
            each.get("singularName"),
            each,
        )
        for each in listed.get("resources") or ()
        if "/" not in each["name"]
    ]


def _served(resource: Resource, singular: str | None, entry: Json) -> ServedKind:
    full = frozenset(name.casefold() for name in (resource.kind, resource.plural, singular) if name)
    short = frozenset(name.casefold() for name in entry.get("shortNames") or ()) - full
    return ServedKind(resource, full | short, short, frozenset(entry.get("categories") or ()))
