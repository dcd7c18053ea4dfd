"""Reads, watches and shows one ManifestSet or WaitGate."""

import asyncio
import contextlib
import dataclasses
import json
from collections.abc import AsyncIterator

from applygate.cli import options, terminal
from applygate.cli.exits import Trouble
from applygate.cli.output import page, progress, report
from applygate.kube import cluster as clusters
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.kube.stream import Scope, Stream
from applygate.model import objects
from applygate.model.objects import Json
from applygate.sets import causes, states


async def first(cluster: clusters.Cluster, where: options.Where, kind: str, name: str) -> Json:
    """Read a resource, which needs only the right to `get`. Raises Trouble if the resource does not exist."""
    resource = resources.OURS[kind]
    namespace = await where.namespace_in(cluster)
    if (body := await cluster.own.get(resource, namespace, name)) is None:
        if await cluster.catalog.resolve(resource.api_version, kind) is None:
            raise not_installed(resource)
        raise Trouble(f"there is no {kind} {name} in the namespace {namespace}")
    return body


def not_installed(resource: resources.Resource) -> Trouble:
    """Return the error for a cluster that lacks our CRDs."""
    return Trouble(f"this cluster does not serve {resource.full_name}. Is applygate installed?")


class ResourceWatch:
    """Watches one resource and queues its versions after `body`. Warns once for each outage.

    The watch starts with the first call of `next_version`. A version may be delivered twice.
    """

    def __init__(self, cluster: clusters.Cluster, body: Json) -> None:
        self._cluster = cluster
        self._last = body
        self._queue: asyncio.Queue[Json | ApiError | None] = asyncio.Queue()  # None means deleted
        self._in_outage = False  # a request has failed, and no list has succeeded since
        self._stream: Stream | None = None

    async def next_version(self) -> Json | None:
        """Wait for the next version, or return None once it is deleted.

        Raises ApiError for a 401, 403 or 404.
        """
        if self._stream is None:
            _, kind, namespace, name = objects.identify(self._last)
            # With this selector, a Role that is limited to this one name is enough.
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

    async def read_again(self) -> Json | None:
        """Read the resource on a new connection. Returns None if that fails, or if the resource is gone."""
        _, kind, namespace, name = objects.identify(self._last)
        self._cluster.client.reconnect()
        try:
            body = await self._cluster.own.get(resources.OURS[kind], namespace, name)
        except ApiError:
            return None
        return body if body and body["metadata"]["uid"] == self._last["metadata"]["uid"] else None

    def repeat(self) -> None:
        """Deliver the last version again, unless a later version is waiting."""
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
            return  # a starting server may reject anything until it has loaded RBAC and CRDs
        if error.code in (401, 403, 404):
            self._queue.put_nowait(error)
        else:
            terminal.complain("warning", f"{error}; trying again")
            self._in_outage = True


async def show(where: options.Where, kind: str, name: str, watch: bool, as_json: bool, full: bool) -> None:
    """Print the state of a set or gate. With `watch`, print each change until the resource is deleted."""
    async with where.connect() as cluster:
        body = await first(cluster, where, kind, name)
        current = report.of_resource(body)
        if not watch:
            if root_causes := await _root_causes(cluster, body):
                current = dataclasses.replace(current, fields=current.fields | {"rootCauses": root_causes})
            page.show(current, as_json, full)
            return
        with (
            contextlib.closing(ResourceWatch(cluster, body)) as follower,
            contextlib.nullcontext() if as_json else progress.display(full=full) as display,
        ):
            before = None
            latest: Json | None = body
            while latest is not None:
                current = report.of_resource(latest)
                if display:
                    display.update(current)
                elif current != before:
                    terminal.emit(json.dumps(current.to_json()) + "\n")
                before = current
                latest = await follower.next_version()
    terminal.complain("warning", f"{current.title} was deleted")


async def _root_causes(cluster: clusters.Cluster, body: Json) -> list[Json]:
    """Return the root causes of a set's wait, as far as the user may read them."""
    own = causes.state_of(body)
    known = {causes.ResourceRef.of(body): own}
    await states.explore([own], known, lambda node: states.read(cluster.own, node))
    found = causes.behind(causes.blockers(own, known), known)
    return [report.of_cause(each) for each in found if each.state != causes.UNREADABLE]
