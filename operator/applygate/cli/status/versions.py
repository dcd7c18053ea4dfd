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
from applygate.model.objects import Json


async def versions(where: options.Where, kind: str, name: str) -> AsyncGenerator[Json]:
    """Yield the resource as it is now, and then each later version, until it is deleted.

    Raises Trouble if it does not exist. The first version takes only `get`, and a version may come twice.
    """
    resource = resources.OURS[kind]
    async with clusters.connect(where.kubeconfig, where.context) as cluster:
        namespace = where.namespace or (await cluster.client.credentials.current()).namespace
        if (body := await cluster.own.get(resource, namespace, name)) is None:
            if await cluster.catalog.resolve(resource.api_version, kind) is None:
                raise Trouble(f"this cluster does not serve {resource.full_name}. Is applygate installed?")
            raise Trouble(f"there is no {kind} {name} in the namespace {namespace}")
        yield body

        # With this selector, a role that allows only this one name is enough.
        scope = Scope(resource, namespace, field_selector=f"metadata.name={name}")
        with contextlib.closing(_Follower(cluster, scope)) as follower:
            while (body := await follower.next_version()) is not None:
                yield body


class _Follower:
    """Queues what a Stream reports of one resource, and warns once for each outage."""

    def __init__(self, cluster: clusters.Cluster, scope: Scope) -> None:
        self._queue: asyncio.Queue[Json | ApiError | None] = asyncio.Queue()  # None is the deletion
        self._in_outage = False  # a request has failed, and no list has succeeded since
        hooks = self._on_list, self._on_event, self._on_error
        self._stream = Stream(cluster.client, scope, cluster.watches.seconds, *hooks)

    async def next_version(self) -> Json | None:
        """Wait for the next version, or None once it is deleted. Raises ApiError for a lasting refusal."""
        item = await self._queue.get()
        if isinstance(item, ApiError):
            raise item
        return item

    def close(self) -> None:
        self._stream.close()

    async def _on_list(self, pages: AsyncIterator[Json]) -> str:
        page = await anext(pages)
        self._in_outage = False
        self._queue.put_nowait(page["items"][0] if page["items"] else None)
        return str(page["metadata"]["resourceVersion"])

    def _on_event(self, type_: str, body: Json) -> None:
        self._queue.put_nowait(None if type_ == "DELETED" else body)

    def _on_error(self, error: ApiError) -> None:
        self._stream.list_again()  # only a list shows that the outage is over
        if self._in_outage:
            return  # A server that is starting can refuse anything, until it has loaded its roles and CRDs.
        if error.code in (401, 403, 404):
            self._queue.put_nowait(error)
        else:
            terminal.complain("warning", f"{error}; trying again")
            self._in_outage = True
