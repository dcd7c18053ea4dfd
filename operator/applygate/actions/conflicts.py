"""Reading, deciding and writing again when an object has changed in between."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from applygate.actions import refusals
from applygate.kube.errors import ApiError
from applygate.model import objects
from applygate.model.backoff import Backoff
from applygate.model.objects import Json

T = TypeVar("T")
# tries
_ON_ITS_VERSION = 3
_IN_ALL = 6
_PAUSE = Backoff(0.01, 0.07, jitter=1)


async def retrying(
    read: Callable[[], Awaitable[Json | None]], act: Callable[[Json | None], Awaitable[T]]
) -> T:
    """Act on what a read gives, and again after each conflict. The last conflict is raised.

    An object whose status changes faster than a round trip would never be written on its version. So after a
    few conflicts it is handed over without one, and the write is conditional on its UID alone.
    """
    conflicts = 0
    while True:
        live = await read()
        try:
            return await act(objects.unversioned(live) if live and conflicts >= _ON_ITS_VERSION else live)
        except ApiError as error:
            conflicts += 1
            if not refusals.is_conflict(error) or conflicts == _IN_ALL:
                raise
        await asyncio.sleep(_PAUSE.pause(conflicts - 1))
