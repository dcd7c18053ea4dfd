"""Measures how long the event loop keeps everything else waiting."""

import asyncio
import logging
import time
from collections.abc import Callable

log = logging.getLogger(__name__)
STALLED = "the event loop stalled"  # how the warning begins
STALL_SECONDS = 1.5
_TICK = 0.25


async def watch(observe: Callable[[float], None]) -> None:
    """Tell `observe` how late each tick of a timer comes, in seconds, until cancelled.

    A tick is also late when the machine is busy. So the warning goes by the CPU time that the loop's own
    thread has used between two ticks, which only the operator's work can raise.
    """
    while True:
        due = time.monotonic() + _TICK
        used = time.thread_time()
        await asyncio.sleep(_TICK)
        observe(max(time.monotonic() - due, 0))
        if (busy := time.thread_time() - used) > STALL_SECONDS:
            log.warning("%s: it worked for %.1f s without a break", STALLED, busy)
