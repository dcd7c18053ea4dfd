"""Runs the pure parts of comparing and merging objects, so that no object can hold the event loop."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from applygate.kube.errors import ApiError
from applygate.model import fields
from applygate.workers import offload, pool

Result = TypeVar("Result")
Args = TypeVarTuple("Args")
_SECONDS_HERE = 0.1
_SECONDS_IN_WORKER = 60.0


async def compute(function: Callable[[*Args], Result], *args: *Args) -> Result:
    """Call a function that changes none of its arguments: here, or in a worker if it proves slow.

    A limit is raised as the server's refusal would be, and the loss of workers as its outage.
    """
    try:
        return await offload.run(_indexed, function, args, here=_SECONDS_HERE, timeout=_SECONDS_IN_WORKER)
    except pool.Exceeded as error:
        raise ApiError(422, f"comparing it with the live object was stopped: {error}") from None
    except pool.Interrupted as error:
        raise ApiError(503, f"comparing it with the live object will be tried again: {error}") from None


def _indexed(function: Callable[[*Args], Result], args: tuple[*Args]) -> Result:
    with fields.indexing():
        return function(*args)
