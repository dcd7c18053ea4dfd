"""Runs a pure function on the event loop while it is quick, and in a worker once it proves slow.

What an input costs is hard to foresee, so it is not foreseen: a timer on CPU time ends the attempt, and a
worker starts afresh. Small inputs never pay for a process, and no input holds the loop.
"""

import asyncio
import contextlib
import functools
import gc
import signal
import threading
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from types import FrameType
from typing import TypeVar, TypeVarTuple

from applygate.model.parcel import Parcel
from applygate.workers.pool import Pool

Result = TypeVar("Result")
Args = TypeVarTuple("Args")

# By loop, and not in a context variable, which a task would lack if an older task had started it.
_pools = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Pool]()
_SLICE = 0.02  # the seconds of such work after which the loop attends to other things
_NOT_TO_INTERRUPT = "importlib", "contextlib", "pydantic._internal", "weakref", "_weakrefset"
_spent = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, float]()  # since each loop last did so


class _TooSlow(BaseException):
    """Ends an attempt. It is no Exception, so that the function's own handlers let it pass."""


def use(pool: Pool) -> None:
    """Send this loop's slow work to a pool. A command has nobody else to serve, and works in place."""
    _pools[asyncio.get_running_loop()] = pool


async def run(
    function: Callable[[*Args], Result], *args: *Args, here: float, timeout: float, pool: Pool | None = None
) -> Result:
    """Call a function that changes nothing: for `here` seconds of CPU on the loop, and then in a worker.

    That is one of `pool`, if given. Raises what the function raises, and what `Pool.run` does.
    """
    if (default := _pools.get(asyncio.get_running_loop())) is None:
        return function(*args)
    # Opening a parcel is one call into C, which no timer interrupts.
    if here and not any(isinstance(each, Parcel) and each.is_heavy for each in args):
        async with in_a_slice():
            with contextlib.suppress(_TooSlow), _cpu_limit(here):
                return function(*args)
    return await (pool or default).run(function, *args, timeout=timeout)


@contextlib.asynccontextmanager
async def in_a_slice() -> AsyncIterator[None]:
    """Run a block that awaits nothing, after letting the loop turn if that is overdue.

    Many quick blocks in a row would otherwise hold the loop as one slow block does.
    """
    loop = asyncio.get_running_loop()
    while _spent.get(loop, 0) > _SLICE:
        await asyncio.sleep(0)
    if loop not in _spent:
        _spent[loop] = 0
        loop.call_soon(_spent.pop, loop)
    began = time.perf_counter()
    try:
        yield
    finally:
        _spent[loop] += time.perf_counter() - began


@contextlib.contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    """Raise _TooSlow in the block once it has used this much CPU time."""
    if not hasattr(signal, "SIGVTALRM") or threading.current_thread() is not threading.main_thread():
        yield
        return
    _catch_timer()
    collects = gc.isenabled()
    gc.disable()  # a collection runs other objects' finalizers, which must not be interrupted
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, _SLICE)  # it repeats, as `_interrupt` may decline
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if collects:
            gc.enable()


@functools.cache
def _catch_timer() -> None:
    signal.signal(signal.SIGVTALRM, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Raise _TooSlow if the function is running, and is at a point where that leaves nothing half done."""
    in_function = False
    while frame and frame.f_code is not run.__code__:
        name = frame.f_globals.get("__name__", "")
        if name.startswith(_NOT_TO_INTERRUPT) or frame.f_code.co_name == "__del__":
            return
        in_function = name != __name__
        frame = frame.f_back
    if frame and in_function:
        raise _TooSlow
