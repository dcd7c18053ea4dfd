"""Assembles a set's status, and measures `spec.timeout`."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from applygate.engine.contract import Facts
from applygate.model import conditions, inventory, manifestset, times
from applygate.model.inventory import Wave
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle, Request, present
from applygate.plan.releases import History
from applygate.sets import details
from applygate.sets.conditions import conditions_of
from applygate.sets.rollback import rules
from applygate.sets.rollback.rules import Rollback


@dataclass(frozen=True)
class StatusInputs:
    """The inputs of a status, besides the state of the objects."""

    spec: manifestset.Spec
    request: Request
    history: History
    inventory: list[str]
    wave: Wave | None
    is_new_attempt: bool  # restarts the timeout
    now: float
    rollback: Rollback | None = None
    unplanned: Obstacle | None = None  # why the spec has no plan
    rollback_error: str | None = None  # why the last `rollback-to` was refused
    at_same_revision: list[str] | None = None  # the dependencies at the spec's revision; None if not read
    more: Json = field(default_factory=dict)  # the status fields that other parts of the controller maintain


class TimedStatus(NamedTuple):
    """A status, and when the timeout will pass."""

    status: Json
    deadline: float | None


def build(facts: Facts, given: StatusInputs, last: Json) -> TimedStatus:
    """Return the status that follows the `last` status."""
    spec = given.spec
    now = given.now
    since = None if given.is_new_attempt else times.parse(last.get("waitingSince"))
    wave = given.wave
    if since and wave and "wave" in last:
        # Only a later wave restarts the timeout. Otherwise an early wave that flaps would do so for ever.
        since = None if wave > inventory.wave_of(last["wave"]) else since
        wave = max(wave, inventory.wave_of(last["wave"]))
    elif since and not wave and "wave" in last and not facts.obstacle:
        since = None  # pruning gets a timeout of its own
    deadline = (since or now) + times.seconds(spec.timeout)
    if now >= deadline:
        facts = replace(facts, timed_out=spec.timeout)

    running = facts
    facts = facts.with_unfixed()
    wanted = conditions_of(facts)
    own = wanted  # the conditions of the release that runs
    of_rollback: Json = {}
    if rollback := given.rollback:
        own = conditions_of(running)
        applied = next(each for each in wanted if each.type == "Applied")
        wanted = rules.conditions_of(rollback, given.history, own, applied)
        of_rollback = rules.status_fields(rollback, own, last, now)
        if given.unplanned:  # the rollback holds, but the news is that the next release cannot begin
            wanted = conditions_of(replace(facts, obstacle=given.unplanned))
            own = wanted
    ready = bool(wanted[0].status)
    stalled = any(each.type == "Stalled" for each in wanted)
    untimed = own[0].status or own[0].reason == Reason.SUSPENDED or facts.suspended is not None
    untimed = untimed or (facts.obstacle is not None and facts.obstacle.reason == Reason.DEPENDENCY_NOT_READY)
    summary, objects = details.describe(facts)
    shared_with = last.get("sharedRevisionWith")
    if ready and given.at_same_revision is not None:
        shared_with = given.at_same_revision or None
    result = (
        given.request.echo(last)
        | {
            "observedUID": given.request.uid or None,
            "revision": spec.revision if ready else last.get("revision"),
            "sharedRevisionWith": shared_with,
            "conditions": conditions.render(
                wanted, last.get("conditions") or (), given.request.generation, now
            ),
            "waitingSince": None if untimed else times.micro_stamp(since or now),
            "wave": inventory.wave_name(wave) if wave and not untimed else None,
            "summary": summary,
            "objects": objects,
            "inventory": given.inventory,
            "unsearched": facts.unsearched,
            "rollbackError": given.rollback_error,
        }
        | of_rollback
        | given.more
    )
    history = given.history
    if not facts.deleting:
        why = (
            (rollback.cause or "rolled back on request")
            if rollback and not given.unplanned
            else rules.cause_in(result)
        )
        history = history.with_outcome(ready, stalled, why)
    result |= {"history": history.to_json(), "installed": history.installed(last.get("installed"))}
    return TimedStatus(present(result), None if untimed or now >= deadline else deadline)


def not_begun(message: str, request: Request, last: Json, now: float) -> Json:
    """Return the status of a set that is waiting to take its first step, with Applied and Healthy Unknown."""
    ready = conditions.Condition("Ready", False, Reason.PROGRESSING, message)
    wanted = conditions.readiness(ready, reconciling=True)
    wanted += (ready._replace(type=type_, status=None) for type_ in ("Applied", "Healthy"))
    rendered = conditions.render(wanted, last.get("conditions") or (), request.generation, now)
    nothing = {
        "summary": dict.fromkeys(("total", "applied", "failed", "skipped", "healthy", "omitted"), 0),
        "objects": [],
    }
    return nothing | last | {"observedGeneration": request.generation, "conditions": rendered}


def unreadable(message: str, request: Request, last: Json, now: float) -> Json:
    """Return the status of a set whose inventory cannot be read.

    All else stays, for a newer operator to read.
    """
    ready = conditions.Condition(
        "Ready", False, Reason.INVENTORY_UNREADABLE, f"{message}. Upgrade the operator"
    )
    old = last.get("conditions") or []
    new = conditions.render(conditions.readiness(ready, stalled=True), old, request.generation, now)
    kept = [each for each in old if each["type"] not in ("Ready", "Stalled", "Reconciling")]
    return last | {"observedGeneration": request.generation, "conditions": new + kept}
