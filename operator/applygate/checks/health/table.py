"""Finds the entry for an object in the table of known kinds."""

import functools
from fnmatch import fnmatchcase

from applygate.checks import status
from applygate.checks.health.entries import Entry
from applygate.checks.health.findings import Subject
from applygate.checks.health.projects import (
    argo,
    cloud,
    data,
    delivery,
    monitoring,
    network,
    security,
    workloads,
)

# The first entry that fits is taken, so an exception stands before the pattern that it departs from.
ENTRIES: tuple[Entry, ...] = tuple(
    entry
    for area in (argo, delivery, network, security, data, monitoring, cloud, workloads)
    for entry in area.ENTRIES
)
_LONGEST_NAME = 253


def find(subject: Subject) -> Entry | None:
    """Return the entry that judges an object, or None if the general rules do."""
    group, kind = status.group_kind(subject.body)
    if max(len(group), len(kind)) > _LONGEST_NAME:
        return None
    return next((each for each in _of_kind(group, kind) if each.when is None or each.when(subject)), None)


@functools.lru_cache(maxsize=2048)
def _of_kind(group: str, kind: str) -> tuple[Entry, ...]:
    return tuple(each for each in ENTRIES if _fits(group, each.groups) and _fits(kind, each.kinds))


def _fits(name: str, patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())
