"""Every version of one set or gate, through a watch that outlives its connections."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator

from applygate.cli import options, terminal
from applygate.cli.exits import Trouble
from applygate.kube import cluster as clusters
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.kube.stream import Scope, Stream
from applygate.model import objects
from applygate.model.objects import Json


async def versions(where: options.Where, kind: str, name: str) -> AsyncGenerator[Json]:
    """Yield the resource as it is now, and then each later version, over a connection of its own."""
    async with clusters.connect(where.kubeconfig, where.context, light=True) as cluster:
        yield (body := await first(cluster, where, kind, name))
        with contextlib.closing(Follower(cluster, body)) as follower:
            while (later := await follower.next_version()) is not None:
                yield later


async def first(cluster: clusters.Cluster, where: options.Where, kind: str, name: str) -> Json:
    """Read the resource, which takes only `get`. Raises Trouble if it does not exist."""
    resource = resources.OURS[kind]
    namespace = await namespace_of(cluster, where)
    if (body := await cluster.own.get(resource, namespace, name)) is None:
        if await cluster.catalog.resolve(resource.api_version, kind) is None:
            raise not_installed(resource)
        raise Trouble(f"there is no {kind} {name} in the namespace {namespace}")
    return body


async def namespace_of(cluster: clusters.Cluster, where: options.Where) -> str:
    """The namespace of the flag, or else of the context."""
    return where.namespace or (await cluster.client.credentials.current()).namespace


def not_installed(resource: resources.Resource) -> Trouble:
    return Trouble(f"this cluster does not serve {resource.full_name}. Is applygate installed?")


class Follower:
    """Queues the versions of one resource that follow `body`, and warns once for each outage.

    It makes no request until the first is asked for. A version may come twice.
    """

    def __init__(self, cluster: clusters.Cluster, body: Json) -> None:
        self._cluster = cluster
        self._last = body
        self._queue: asyncio.Queue[Json | ApiError | None] = asyncio.Queue()  # None is the deletion
        self._in_outage = False  # a request has failed, and no list has succeeded since
        self._stream: Stream | None = None

    async def next_version(self) -> Json | None:
        """Wait for the next version, or None once it is deleted. Raises ApiError for a lasting refusal."""
        if self._stream is None:
            _, kind, namespace, name = objects.identify(self._last)
            # With this selector, a role that allows only this one name is enough.
            scope = Scope(resources.OURS[kind], namespace, field_selector=f"metadata.name={name}")
            hooks = self._on_list, self._on_event, self._on_error
            self._stream = Stream(self._cluster.client, scope, self._cluster.watches.seconds, *hooks)
        item = await self._queue.get()
        if isinstance(item, ApiError):
            raise item
        if item is None or item["metadata"]["uid"] != self._last["metadata"]["uid"]:
            return None
        self._last = item
        return item

    def repeat(self) -> None:
        """Have the last version come again, unless a later one is waiting."""
        if self._queue.empty():
            self._queue.put_nowait(self._last)

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    async def _on_list(self, pages: AsyncIterator[Json]) -> str:
        page = await anext(pages)
        self._in_outage = False
        self._queue.put_nowait(page["items"][0] if page["items"] else None)
        return str(page["metadata"]["resourceVersion"])

    def _on_event(self, type_: str, body: Json) -> None:
        self._queue.put_nowait(None if type_ == "DELETED" else body)

    def _on_error(self, error: ApiError) -> None:
        if self._stream:
            self._stream.list_again()  # only a list shows that the outage is over
        if self._in_outage:
            return  # A server that is starting can refuse anything, until it has loaded its roles and CRDs.
        if error.code in (401, 403, 404):
            self._queue.put_nowait(error)
        else:
            terminal.complain("warning", f"{error}; trying again")
            self._in_outage = True
