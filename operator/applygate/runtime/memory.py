"""Settings of the garbage collector and the allocator, for a process that runs for months."""

import asyncio
import ctypes
import gc
import platform
from collections.abc import Callable

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_THRESHOLDS = 5_000, 5, 5
_LONGEST_LOAD_SECONDS = 60


def tune() -> None:
    """Apply them. Call it once, when everything is imported."""
    # What is loaded by now lives for good, and bursts of short-lived JSON make few cycles.
    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)
    if platform.libc_ver()[0] == "glibc":
        # Each TLS connection has a 256 KiB buffer that it barely touches. Left to itself glibc moves
        # those onto the heap, where they wander, and resident memory creeps up as connections come and go.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 128 << 10)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 << 20)


async def spare_while_loading(is_loaded: Callable[[], bool]) -> None:
    """Make no full collection until the resources are loaded. It would walk them all, and free little."""
    gc.set_threshold(*_THRESHOLDS[:2], 1 << 30)
    try:
        for _ in range(_LONGEST_LOAD_SECONDS):
            await asyncio.sleep(1)
            if is_loaded():
                break
    finally:
        gc.set_threshold(*_THRESHOLDS)
