"""Sizes the operator's worker pools, so that their memory caps together fit the container's limit.

On cgroup v2, a kill for memory ends every process of the container, and not only the greedy worker.
"""

from pathlib import Path
from typing import NamedTuple

_MOST_WORKERS = 3  # in each pool: two for any one namespace, and one that is left for the others
_WORKERS_SHARE = 0.75  # of the limit; the rest is for the operator's own process
_FULL_RENDER = 1024 << 20  # a set at the size limits takes about 950 MiB
_LIMIT_FILES = ("memory.max", "memory/memory.limit_in_bytes")  # of cgroup v2 and v1


class Budget(NamedTuple):
    """The number of workers in each pool, and the cap of a worker that renders."""

    checks: int
    renders: int
    render_memory: int


def container_limit(cgroup: Path = Path("/sys/fs/cgroup")) -> int | None:
    """Return the memory limit of this process's container in bytes, or None if there is none."""
    for name in _LIMIT_FILES:
        try:
            return int((cgroup / name).read_text())
        except (OSError, ValueError):  # no such cgroup, or `max`
            continue
    return None


def within(limit: int | None, check_memory: int, render_memory: int) -> Budget:
    """Share a container's limit among workers that would like these caps.

    Workers are given up before a render's cap falls below what the largest set needs. Each pool keeps one
    worker, whose cap is at least `check_memory`.
    """
    if limit is None:
        return Budget(_MOST_WORKERS, _MOST_WORKERS, render_memory)
    room = int(limit * _WORKERS_SHARE)
    checks = _clamped((room - _FULL_RENDER) // check_memory, 1, _MOST_WORKERS)
    room -= checks * check_memory
    renders = _clamped(room // _FULL_RENDER, 1, _MOST_WORKERS)
    return Budget(checks, renders, _clamped(room // renders >> 20 << 20, check_memory, render_memory))


def _clamped(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))
