"""Keeps the event loop free: a call with small input runs on the loop, and any other in a worker process."""

import asyncio
import contextlib
import dataclasses
import itertools
import operator
import time
import weakref
from collections.abc import AsyncIterator, Callable, Collection
from typing import Any, TypeVar, TypeVarTuple

import pydantic

from applygate.model.parcel import Parcel
from applygate.workers.pool import Pool

T = TypeVar("T")
Args = TypeVarTuple("Args")

_CHARACTERS_PER_VALUE = 64
_BYTES_PER_VALUE = 8  # bytes hold JSON or a pickle, which the function will decode
_SLICE_SECONDS = 0.02  # after this much work in a row, other tasks get to run

# Kept by loop rather than in a context variable, which the children of older tasks would not inherit.
_pools = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Pool]()
_seconds_spent = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, float]()  # in the loop's current cycle


def use(pool: Pool) -> None:
    """Send this loop's large inputs to a pool. The command line serves one user, and does not call this."""
    _pools[asyncio.get_running_loop()] = pool


async def run(
    function: Callable[[*Args], T], *args: *Args, small: bool, timeout: float, pool: Pool | None = None
) -> T:
    """Call a pure function: on the loop if its input is `small`, and otherwise in a worker.

    `pool` replaces the pool that was given to `use`. Raises the errors of the function and of `Pool.run`.
    """
    default_pool = _pools.get(asyncio.get_running_loop())
    if default_pool is None:
        return function(*args)
    if small:
        async with time_slice():
            return function(*args)
    return await (pool or default_pool).run(function, *args, timeout=timeout)


def is_small(value: Any, limit: int) -> bool:
    """Return whether `value` holds at most `limit` values, counting nested ones. Stops at the limit.

    Keys count too, and a long text counts as several. A shared value (a YAML alias) counts at each use.
    """
    # One level at a time, because `sum` and `chain` are quicker than a loop over the values.
    level = [value]
    count = 1
    while level:
        maps = [each for each in level if type(each) is dict]
        texts = [each for each in level if type(each) is str]
        others = [each for each in level if type(each) not in (dict, str)]
        children = [*map(dict.values, maps), *map(_children, others)]
        count += sum(map(len, children)) + sum(map(len, maps))
        if count > limit:
            return False
        characters = sum(map(operator.length_hint, itertools.chain(texts, *maps)))
        size = sum(len(each) for each in others if isinstance(each, bytes))
        count += characters // _CHARACTERS_PER_VALUE + size // _BYTES_PER_VALUE
        level = list(itertools.chain.from_iterable(children))
    return count <= limit


def _children(item: Any) -> Collection[Any]:
    if item is None or isinstance(item, int):
        return ()
    if isinstance(item, list | tuple | set | frozenset):
        return item
    if isinstance(item, dict):
        return item.values()
    if isinstance(item, Parcel | pydantic.BaseModel):
        return vars(item).values()  # this does not unpickle a Parcel
    if dataclasses.is_dataclass(item):
        return [getattr(item, field.name) for field in dataclasses.fields(item)]
    return ()


def is_simple_path(jsonpath: str) -> bool:
    """Return whether a JSONPath is cheap on a small object. `..`, unions and wildcards multiply the work."""
    return ".." not in jsonpath and "," not in jsonpath and jsonpath.count("*") <= 3


@contextlib.asynccontextmanager
async def time_slice() -> AsyncIterator[None]:
    """Run a block that awaits nothing. If such blocks have used up the time slice, let other tasks run first.

    Without this, many quick blocks in a row would stall the loop just as one slow block does.
    """
    loop = asyncio.get_running_loop()
    while _seconds_spent.get(loop, 0) > _SLICE_SECONDS:
        await asyncio.sleep(0)
    if loop not in _seconds_spent:
        _seconds_spent[loop] = 0
        loop.call_soon(_seconds_spent.pop, loop)
    began = time.perf_counter()
    try:
        yield
    finally:
        _seconds_spent[loop] += time.perf_counter() - began
