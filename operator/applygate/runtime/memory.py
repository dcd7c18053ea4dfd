"""Tunes the garbage collector and the allocator for a process that runs for months."""

import asyncio
import ctypes
import gc
import platform
from collections.abc import Callable

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_YOUNG_THRESHOLDS = 5_000, 5
_FULL_THRESHOLD = 5
_LONGEST_LOAD_SECONDS = 60
_TRIM_SECONDS = 60


def tune() -> None:
    """Apply the settings. Call once, after all imports."""
    # What is loaded by now is never freed, and short-lived JSON makes few reference cycles.
    gc.freeze()
    gc.set_threshold(*_YOUNG_THRESHOLDS, _FULL_THRESHOLD)
    if platform.libc_ver()[0] == "glibc":
        # Each TLS connection has a 256 KiB buffer that it barely touches. By default glibc moves such buffers
        # to the heap, where they fragment memory as connections come and go.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 128 << 10)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 << 20)


async def keep_trimming() -> None:
    """Return the free pages within the heap to the system, which glibc never does after a burst of work."""
    while platform.libc_ver()[0] == "glibc":
        await asyncio.sleep(_TRIM_SECONDS)
        ctypes.CDLL(None).malloc_trim(0)


async def spare_while_loading(is_loaded: Callable[[], bool]) -> None:
    """Skip full collections until the resources are loaded, since each would walk them all
    and free little.
    """
    gc.set_threshold(*_YOUNG_THRESHOLDS, 1 << 30)
    try:
        for _ in range(_LONGEST_LOAD_SECONDS):
            await asyncio.sleep(1)
            if is_loaded():
                break
    finally:
        gc.set_threshold(*_YOUNG_THRESHOLDS, _FULL_THRESHOLD)
