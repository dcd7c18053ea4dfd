"""Every version of one set or gate, through a watch that outlives its connections."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from applygate.cli import options, terminal
from applygate.cli.exits import Trouble
from applygate.kube import client as http
from applygate.kube import cluster as clusters
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model.objects import Json

_WATCH_SECONDS = 60
_PAUSE_SECONDS = 0.5


async def versions(where: options.Where, kind: str, name: str) -> AsyncGenerator[Json]:
    """The first one is read afresh, or this raises. They end when the resource is deleted."""
    resource = resources.OURS[kind]
    async with clusters.connect(where.kubeconfig, where.context) as cluster:
        namespace = where.namespace or (await cluster.client.credentials.current()).namespace
        if (body := await cluster.own.get(resource, namespace, name)) is None:
            if await cluster.catalog.resolve(resource.api_version, kind) is None:
                raise Trouble(f"this cluster does not serve {resource.full_name}. Is applygate installed?")
            raise Trouble(f"there is no {kind} {name} in the namespace {namespace}")
        yield body

        path, only, lost = resource.path(namespace), {"fieldSelector": f"metadata.name={name}"}, False
        while True:
            try:
                page = (await cluster.client.request("GET", path, only)).body
                if not page["items"]:
                    return
                lost = False
                yield resource.typed(page["items"][0])
                since = only | {"resourceVersion": page["metadata"]["resourceVersion"]}
                events = cluster.client.stream(path, since, _WATCH_SECONDS, http.JSON, None)
                async with contextlib.aclosing(events):  # type: ignore[type-var]
                    async for event in events:
                        if event["type"] == "DELETED":
                            return
                        if event["type"] != "BOOKMARK":
                            yield event["object"]
            except ApiError as error:
                # A server that is starting can refuse anything, until it has loaded its roles and CRDs.
                if not lost and error.code in (401, 403, 404):
                    raise
                if not lost and error.code != 410:
                    terminal.complain("warning", f"{error}; trying again")
                    lost = True
            await asyncio.sleep(_PAUSE_SECONDS)
