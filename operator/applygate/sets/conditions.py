"""Computes a set's conditions from the results of applies and the health of the live objects."""

from collections.abc import Mapping
from typing import NamedTuple

from applygate.checks.health import Health
from applygate.engine.contract import Facts
from applygate.model import conditions, text
from applygate.model.conditions import Condition
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason


class _Overall(NamedTuple):
    """What the Ready condition would say if no apply had failed."""

    reason: Reason
    message: str
    ready: bool = False
    stalled: bool = False


def conditions_of(facts: Facts) -> list[Condition]:
    """Return all of a set's conditions, Ready first.

    While an apply has failed, Ready reports that failure.
    """
    listed = [entry for entry in facts.entries.values() if entry.is_planned]
    failed = sorted(
        (entry for entry in listed if entry.state == "Failed"), key=lambda entry: not entry.stalls
    )
    pending = [entry for entry in listed if entry.state in ("Pending", "Skipped")]
    # The health of an object whose apply failed does not count.
    unhealthy = {
        entry.id: health
        for entry in listed
        if entry.state == "Applied"
        and (health := facts.health.get(entry.id, Health("Unknown"))).state != "Current"
    }
    overall = _overall(facts, len(listed), bool(failed), pending, unhealthy)
    ready = Condition("Ready", overall.ready, overall.reason, overall.message)
    working = not overall.ready and overall.reason != Reason.SUSPENDED
    result = conditions.readiness(ready, stalled=overall.stalled, reconciling=working)

    if failed:
        others = f"{len(failed)} objects failed to apply. " if len(failed) > 1 else ""
        message = f"{others}{failed[0].id}: {facts.failure(failed[0])}"
        applied = Condition("Applied", False, failed[0].reason, message)
        also = f" (also {overall.reason}: {overall.message})" if facts.obstacle or facts.suspended else ""
        ready = Condition("Ready", False, Reason.APPLY_FAILED, message + also)
        stalls = failed[0].stalls or (overall.stalled and overall.reason == Reason.TIMED_OUT)
        stalls = stalls and overall.reason != Reason.HOOK_FAILED
        own = conditions.readiness(ready, stalled=stalls, reconciling=working)
        result = [ready, *(result if overall.stalled and not stalls else own)[1:]]
    elif facts.deleting or (facts.obstacle and facts.obstacle.reason != Reason.DEPENDENCY_NOT_READY):
        applied = Condition("Applied", None, overall.reason, overall.message)
    elif pending:
        applied = Condition(
            "Applied",
            None,
            Reason.PROGRESSING,
            f"{len(pending)} of {len(listed)} objects are not applied yet",
        )
    else:
        applied = Condition("Applied", True, Reason.SUCCEEDED, f"{text.count(len(listed), 'object')} applied")

    if unhealthy:
        broken = any(health.state == "Failed" for health in unhealthy.values())
        healthy = Condition(
            "Healthy", False, Reason.UNHEALTHY if broken else Reason.PROGRESSING, _describe_health(unhealthy)
        )
    elif applied.status is None:
        healthy = Condition("Healthy", None, applied.reason, "not everything is applied")
    else:
        healthy = Condition(
            "Healthy",
            True,
            Reason.SUCCEEDED,
            "every applied object is healthy" + (", as far as it was judged" if facts.unjudged else ""),
        )
    result += [applied, healthy]
    if facts.drifts:
        drifts = [f"{id_}: {message}" for id_, message in facts.drifts.items()]
        result.append(Condition("Drifted", True, Reason.DRIFTED, text.some(drifts, 5)))
    return result


def _describe_success(facts: Facts, total: int) -> str:
    applied = f"{text.count(total, 'object')} applied"
    unjudged = [str(id_) for id_, health in facts.health.items() if not health.judged]
    if not unjudged:
        return f"{applied} and healthy"
    healthy = f"{total - len(unjudged)} healthy and " if total > len(unjudged) else ""
    return f"{applied}; {healthy}{len(unjudged)} not judged: {text.some(unjudged, 3, ', ')}"


def _describe_health(unhealthy: Mapping[ObjectId, Health]) -> str:
    worst_first = sorted(unhealthy.items(), key=lambda item: item[1].state != "Failed")
    return text.some([f"{id_}: {health.message or health.state}" for id_, health in worst_first])


def _overall(
    facts: Facts, total: int, failed: bool, pending: list[Entry], unhealthy: Mapping[ObjectId, Health]
) -> _Overall:
    """Return where the set stands, leaving failed applies aside."""
    obstacle = facts.obstacle
    complete = not (failed or pending or unhealthy)
    if facts.deleting and not obstacle:
        hooks = _describe_health(unhealthy) or text.some([str(entry.id) for entry in pending])
        rest = f"waiting for its delete hooks: {hooks}" if hooks else "everything is removed"
        if not hooks and facts.entries:
            rest = "going on to remove what is left"
        return _removal(facts, Reason.DELETING) or _Overall(Reason.DELETING, rest)
    if obstacle and obstacle.reason != Reason.DEPENDENCY_NOT_READY:
        return _Overall(obstacle.reason, obstacle.message, stalled=obstacle.stalls or bool(facts.timed_out))
    if facts.suspended is not None:
        return _Overall(Reason.SUSPENDED, facts.suspended, ready=complete and not obstacle)
    if obstacle:
        return _Overall(obstacle.reason, obstacle.message, stalled=obstacle.stalls)
    if any(health.state == "Failed" for health in unhealthy.values()):
        return _Overall(Reason.UNHEALTHY, _describe_health(unhealthy), stalled=True)
    waits = {entry.id: facts.waits[entry.id] for entry in pending if entry.id in facts.waits}
    if held := [f"{id_}: {wait.message}" for id_, wait in waits.items() if wait.held]:
        return _Overall(Reason.SUSPENDED, text.some(held))
    if not complete:
        notes = [f"{id_}: {wait.message}" for id_, wait in waits.items() if wait.message]
        message = "; ".join(filter(None, (text.some(notes), _describe_health(unhealthy))))
        message = message or f"applying {len(pending)} of {text.count(total, 'object')}"
        if facts.timed_out:
            return _Overall(Reason.TIMED_OUT, f"after {facts.timed_out}: {message}", stalled=True)
        return _Overall(Reason.PROGRESSING, message)
    if removal := _removal(facts, Reason.PROGRESSING):
        return removal
    remarks = [f"{id_} is suspended: {why}" for id_, why in facts.suspensions.items()]
    remarks += (f"{id_}: {warning}" for id_, warning in facts.unserved.items())
    unsearched = (
        facts.unsearched and f"objects of a lost inventory are still being looked for: {facts.unsearched}"
    )
    message = "; ".join(filter(None, (_describe_success(facts, total), text.some(remarks), unsearched)))
    return _Overall(Reason.SUCCEEDED, message, ready=True)


def _removal(facts: Facts, reason: Reason) -> _Overall | None:
    """Return how pruning or deletion holds up the set, or None."""
    leaving = [entry.id for entry in facts.entries.values() if entry.leaving]
    if stuck := {id_: facts.stuck[id_] for id_ in leaving if id_ in facts.stuck}:
        field = "set spec.deletionPolicy: Orphan" if facts.deleting else "set spec.prune: false"
        flag = "pass --orphan" if facts.deleting else "pass --no-prune"
        way_out = f". To leave it behind, {flag if facts.by_command else field}"
        message = text.some([f"cannot remove {id_}: {each.message}" for id_, each in stuck.items()]) + way_out
        return _Overall(
            Reason.PRUNE_FAILED,
            message,
            stalled=bool(facts.timed_out) or any(each.stalls for each in stuck.values()),
        )
    waits = {id_: wait for id_ in leaving if (wait := facts.waits.get(id_)) and wait.message}
    if not leaving or (not facts.deleting and all(id_ in waits and waits[id_].settled for id_ in leaving)):
        return None
    details = text.some([f"{id_}: {wait.message}" for id_, wait in waits.items()] or list(map(str, leaving)))
    message = f"removing {text.count(len(leaving), 'object')}: {details}"
    # The wait for Pods ends by itself at the timeout.
    only_pods = facts.deleting and all(id_ in waits and waits[id_].held for id_ in leaving)
    if facts.timed_out and not only_pods:
        return _Overall(Reason.PRUNE_FAILED, f"after {facts.timed_out}: {message}", stalled=True)
    return _Overall(reason, message)
