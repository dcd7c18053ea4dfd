"""Settings of the garbage collector and the allocator, for a process that runs for months."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune() -> None:
    """Apply them. Call it once, when everything is imported."""
    # What is loaded by now lives for good, and bursts of short-lived JSON make few cycles.
    gc.freeze()
    gc.set_threshold(5_000, 5, 5)
    if platform.libc_ver()[0] == "glibc":
        # Each TLS connection has a 256 KiB buffer that it barely touches. Left to itself glibc moves
        # those onto the heap, where they wander, and resident memory creeps up as connections come and go.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 128 << 10)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 << 20)
