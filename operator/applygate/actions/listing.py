"""Lists the metadata of many kinds at once, and tells a list that failed from one that is empty."""

import asyncio
from collections.abc import Callable, Iterable
from typing import NamedTuple

from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.objects import Json

_AT_ONCE = 8


class Listing(NamedTuple):
    """The objects that were chosen, and the refusals of the lists that gave no answer."""

    found: list[tuple[Resource, Json]]
    errors: list[ApiError]


async def of_kinds(
    reader: Account, places: Iterable[tuple[Resource, str]], selector: str, is_chosen: Callable[[Json], bool]
) -> Listing:
    """List each kind in its namespace. One that is gone, or has no lists, has no objects."""
    listing = Listing([], [])
    limit = asyncio.Semaphore(_AT_ONCE)
    query = {"labelSelector": selector} if selector else {}

    async def look(resource: Resource, namespace: str) -> None:
        try:
            async with limit:
                async for page in reader.pages(resource, namespace, query, brief=True):
                    listing.found.extend((resource, each) for each in page["items"] if is_chosen(each))
        except ApiError as error:
            if error.code not in (404, 405):
                listing.errors.append(error)

    # events.k8s.io serves the core group's Events under a second identity.
    await asyncio.gather(*(look(*each) for each in places if each[0].group != "events.k8s.io"))
    return listing
