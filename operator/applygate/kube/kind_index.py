"""Every kind that the server serves, with all the names that kubectl knows it by.

It takes two requests however many groups there are, and none until somebody asks.
"""

import asyncio
from collections.abc import Callable, Iterator
from typing import NamedTuple

from applygate.kube import client as http
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.objects import Json, dig

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"
# Discovery has followed a CRD by then, and a bundle of CRDs costs one new index instead of one for each.
_QUIET_SECONDS = 3.0


class ServedKind(NamedTuple):
    """A kind in one version."""

    resource: Resource
    names: frozenset[str]  # its kind, plural, singular and short names, in lower case


class KindIndex:
    """A cache of aggregated discovery, which is dropped shortly after any group changes."""

    def __init__(self, client: http.Client) -> None:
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
        request = self._request = self._request or asyncio.ensure_future(self._fetch())
        return request.result() if request.done() else await asyncio.shield(request)

    def note_change(self) -> None:
        """Have the index dropped soon, because a CRD or an APIService has changed."""
        self._changed_again = self._timer is not None
        self._timer = self._timer or asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._drop)

    def _drop(self) -> None:
        self._request = self._timer = None
        if self._changed_again:
            self.note_change()
        for listener in tuple(self._listeners):
            listener()

    async def _fetch(self) -> list[ServedKind]:
        found: list[ServedKind] = []
        try:
            for path in ("/api", "/apis"):
                found += _kinds_of((await self._client.request("GET", path, accept=_AGGREGATED)).body)
        except ApiError:
            self._request = None  # whoever asks next tries again
            return []
        return found


def _kinds_of(discovery: Json) -> Iterator[ServedKind]:
    for group in discovery.get("items") or ():
        for version in group.get("versions") or ():
            for each in version.get("resources") or ():
                if kind := dig(each, "responseKind", "kind"):
                    plural, namespaced = each["resource"], each.get("scope") == "Namespaced"
                    names = kind, plural, each.get("singularResource"), *(each.get("shortNames") or ())
                    yield ServedKind(
                        Resource(
                            dig(group, "metadata", "name") or "", version["version"], kind, plural, namespaced
                        ),
                        frozenset(name.casefold() for name in names if name),
                    )
