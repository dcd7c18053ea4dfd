"""`status.objects` and `status.summary`: the same facts for people, cut to fit. Pure."""

import collections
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
_UNTOUCHED = 7


def describe(facts: Facts) -> tuple[Json, list[Json]]:
    """The counts, and the detail of as many objects as fit, the most troubled first."""

    def rank(entry: Entry) -> int:
        health = facts.health.get(entry.id)
        state = health.state if health else None
        if entry.idle:
            return 6 if _is_notably_idle(entry) else 8
        if entry.state == "Failed":
            return 0 if entry.stalls else 1
        if entry.state == "Applied":
            troubled = (
                entry.id in facts.drifts or entry.id in facts.suspensions or (health and not health.judged)
            )
            return 2 if state == "Failed" else 3 if state != "Current" else 6 if troubled else 8
        if entry.id in facts.waits or entry.id in facts.stuck:
            return 4
        return 5 if entry.leaving or entry.state == "Skipped" else _UNTOUCHED

    # Until something has happened the inventory says it all, and every first apply waits for this write.
    untouched = not facts.obstacle and all(rank(entry) == _UNTOUCHED for entry in facts.entries.values())
    described = []
    size = 2
    for entry in heapq.nsmallest(0 if untouched else _MOST_OBJECTS, facts.entries.values(), key=rank):
        detail = detail_of(facts, entry)
        size += _stored_size(detail) + 1
        if size > _MOST_BYTES:
            break
        described.append(detail)
    return counts(facts) | {"omitted": len(facts.entries) - len(described)}, described


def counts(facts: Facts) -> Json:
    """How many objects are in each state."""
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
    """Whether it is worth saying that an object is left alone. Every rollback leaves all of its CRDs so."""
    return entry.idle and not (entry.id.group_kind == CRD and entry.state == "Applied")


def _stored_size(detail: Json) -> int:
    """The bytes that a detail takes in etcd, where the server stores <, > and & as six bytes each."""
    raw = orjson.dumps(detail)
    return len(raw) + 5 * sum(map(raw.count, (b"<", b">", b"&")))


def identity(entry: Entry) -> Json:
    """The fields by which an entry of `status.objects` names its object."""
    _, kind, namespace, name = entry.id
    return present(
        {"apiVersion": entry.api_version, "kind": kind, "namespace": namespace or None, "name": name}
    )


def detail_of(facts: Facts, entry: Entry) -> Json:
    """One entry of `status.objects`."""
    id_ = entry.id
    wait = facts.waits.get(entry.id)
    apply: Json = {"state": entry.state, "reason": entry.reason or None}
    prune = None
    if entry.leaving:
        apply["state"] = "Applied" if entry.fields_hash else "Pending"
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
    health = facts.health.get(id_)
    said = health and (health.message or ("" if health.judged else text.NOT_JUDGED))
    return identity(entry) | present(
        {
            "apply": present(apply),
            "health": health
            and present({"state": health.state, "message": text.shorten(said or "", _HEALTH_BYTES) or None}),
            "prune": prune,
        }
    )
