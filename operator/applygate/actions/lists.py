"""List requests: one list shared by many objects of a release, or lists of many kinds at once."""

import asyncio
from collections.abc import Callable, Iterable
from typing import NamedTuple

from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.objects import Json


class Lists:
    """Makes each list request once, and shares the result. A request that failed is repeated."""

    def __init__(self) -> None:
        self._lists: dict[tuple[Resource, str], asyncio.Task[list[Json]]] = {}

    async def get(
        self, reader: Account, resource: Resource, namespace: str, metadata_only: bool = False
    ) -> list[Json]:
        """Return the objects of a kind in a namespace, or with `metadata_only`, their metadata.

        Raises ApiError.
        """
        task = self._lists.get((resource, namespace))
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = asyncio.create_task(reader.list(resource, namespace, {}, metadata_only))
            self._lists[resource, namespace] = task
        return await asyncio.shield(task)


class Listing(NamedTuple):
    """The objects that were found, and the errors of the lists that failed."""

    found: list[tuple[Resource, Json]]
    errors: list[ApiError]


async def list_kinds(
    reader: Account, places: Iterable[tuple[Resource, str]], selector: str, is_chosen: Callable[[Json], bool]
) -> Listing:
    """List the metadata of each kind in its namespace. A kind that is gone or unlistable counts as empty."""
    listing = Listing([], [])
    query = {"labelSelector": selector} if selector else {}

    async def look(resource: Resource, namespace: str) -> None:
        try:
            async for page in reader.pages(resource, namespace, query, metadata_only=True):
                listing.found.extend((resource, each) for each in page["items"] if is_chosen(each))
        except ApiError as error:
            if error.code not in (404, 405):
                listing.errors.append(error)

    # events.k8s.io serves the same Events as the core group.
    await asyncio.gather(*(look(*each) for each in places if each[0].group != "events.k8s.io"))
    return listing
