"""Health rules for the custom resources of known projects, each written from the project's own API."""

import functools
from fnmatch import fnmatchcase

from applygate.checks import status
from applygate.checks.health.findings import Subject
from applygate.checks.health.kind_rules import KindRule
from applygate.checks.health.projects import (
    cloud,
    data,
    delivery,
    monitoring,
    network,
    security,
    workloads,
)

# The first rule that matches is used, so an exception must come before the broader pattern.
RULES: tuple[KindRule, ...] = tuple(
    rule for area in (delivery, network, security, data, monitoring, cloud, workloads) for rule in area.RULES
)
_LONGEST_NAME = 253


def find(subject: Subject) -> KindRule | None:
    """Return the rule for an object, or None if the general rules apply."""
    group, kind = status.group_kind(subject.body)
    if max(len(group), len(kind)) > _LONGEST_NAME:
        return None
    return next((each for each in _of_kind(group, kind) if each.when is None or each.when(subject)), None)


@functools.lru_cache(maxsize=2048)
def _of_kind(group: str, kind: str) -> tuple[KindRule, ...]:
    return tuple(each for each in RULES if _fits(group, each.groups) and _fits(kind, each.kinds))


def _fits(name: str, patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())
