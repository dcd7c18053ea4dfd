"""Computes `status.objects` and `status.summary`, which describe the inventory for people."""

import collections
import enum
import heapq

import orjson

from applygate.engine.contract import Facts
from applygate.model import text, times
from applygate.model.inventory import Entry
from applygate.model.objects import CRD, Json
from applygate.model.results import present

_MOST_OBJECTS = 100
_MOST_BYTES = 128 << 10
_HEALTH_BYTES = 1024


class _Rank(enum.IntEnum):
    """The order of `status.objects`."""

    STALLED = enum.auto()
    APPLY_FAILED = enum.auto()
    UNHEALTHY = enum.auto()
    IN_PROGRESS = enum.auto()
    WAITING = enum.auto()
    SKIPPED_OR_LEAVING = enum.auto()
    NOTABLE = enum.auto()
    PENDING = enum.auto()
    HEALTHY = enum.auto()


def _rank(facts: Facts, entry: Entry) -> _Rank:
    if entry.idle:
        return _Rank.NOTABLE if _is_notably_idle(entry) else _Rank.HEALTHY
    if entry.state == "Failed":
        return _Rank.STALLED if entry.stalls else _Rank.APPLY_FAILED
    if entry.state == "Applied":
        health = facts.health.get(entry.id)
        if health and health.state == "Failed":
            return _Rank.UNHEALTHY
        if health is None or health.state != "Current":
            return _Rank.IN_PROGRESS
        has_remark = entry.id in facts.drifts or entry.id in facts.suspensions or entry.id in facts.unserved
        return _Rank.NOTABLE if has_remark or not health.judged else _Rank.HEALTHY
    if entry.id in facts.waits or entry.id in facts.stuck:
        return _Rank.WAITING
    return _Rank.SKIPPED_OR_LEAVING if entry.leaving or entry.state == "Skipped" else _Rank.PENDING


def describe(facts: Facts) -> tuple[Json, list[Json]]:
    """Return `status.summary` and `status.objects`, which has as many objects as fit, the worst first."""
    entries = facts.entries.values()
    # The first apply waits for this status, so the status stays small while all objects are merely Pending.
    untouched = not facts.obstacle and all(_rank(facts, entry) == _Rank.PENDING for entry in entries)
    described = []
    size = 2
    for entry in heapq.nsmallest(
        0 if untouched else _MOST_OBJECTS, entries, key=lambda each: _rank(facts, each)
    ):
        detail = detail_of(facts, entry)
        size += _stored_size(detail) + 1
        if size > _MOST_BYTES:
            break
        described.append(detail)
    return counts(facts) | {"omitted": len(facts.entries) - len(described)}, described


def counts(facts: Facts) -> Json:
    """Return how many objects are in each state."""
    states = collections.Counter(
        "Leaving" if entry.leaving else "Idle" if entry.idle else entry.state
        for entry in facts.entries.values()
    )
    summary = {
        "total": len(facts.entries) - states["Leaving"] - states["Idle"],
        "applied": states["Applied"],
        "failed": states["Failed"],
        "skipped": states["Skipped"],
        "healthy": sum(health.state == "Current" for health in facts.health.values()),
        "drifted": len(facts.drifts) or None,
        "pruning": states["Leaving"] or None,
        "unjudged": facts.unjudged or None,
    }
    return present(summary)


def _is_notably_idle(entry: Entry) -> bool:
    """Return whether the status should mention that an object is left alone.

    Every rollback leaves all CRDs.
    """
    return entry.idle and not (entry.id.group_kind == CRD and entry.state == "Applied")


def _stored_size(detail: Json) -> int:
    """Return the bytes that an entry takes in etcd, where the server stores <, > and & as six bytes each."""
    raw = orjson.dumps(detail)
    return len(raw) + 5 * sum(map(raw.count, (b"<", b">", b"&")))


def detail_of(facts: Facts, entry: Entry) -> Json:
    """Return one entry of `status.objects`."""
    id_ = entry.id
    wait = facts.waits.get(entry.id)
    apply: Json = {"state": entry.state, "reason": entry.reason or None}
    prune = None
    if entry.leaving:
        apply["state"] = "Applied" if entry.was_applied else "Pending"
        prune = (wait and wait.message) or "waiting for its turn"
        if id_ in facts.stuck:
            prune = facts.stuck[id_].message
    elif entry.idle and facts.deleting:
        apply["message"] = "it stays until the delete hooks have run"
    elif _is_notably_idle(entry):
        apply["message"] = "left as it is: the release that runs neither writes it nor waits for it"
    elif entry.state == "Failed":
        refused = facts.refusals.get(id_)
        apply["since"] = times.stamp(facts.since[id_]) if id_ in facts.since else None
        if refused:
            fields = list(refused.fields) or None
            apply |= {"message": refused.message, "retryError": refused.retry_error, "fields": fields}
    elif entry.state == "Skipped" and id_ in facts.causes:
        apply["message"] = f"waiting for {facts.causes[id_]}, which has failed"
    elif wait and wait.message:
        apply["message"] = wait.message
    elif id_ in facts.suspensions:
        apply["message"] = f"suspended: {facts.suspensions[id_]}"
    elif id_ in facts.unserved:
        apply["message"] = facts.unserved[id_]
    health = facts.health.get(id_)
    described: Json = entry.identity | {"apply": present(apply)}
    if health:
        message = health.message or ("" if health.judged else text.NOT_JUDGED)
        described["health"] = present(
            {"state": health.state, "message": text.shorten(message, _HEALTH_BYTES) or None}
        )
    return described | present({"prune": prune})
