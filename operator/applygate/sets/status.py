"""Assembles a set's whole status, and keeps the clock of `timeout` in it. Pure."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from applygate.engine.contract import Facts
from applygate.model import conditions, inventory, manifestset, times
from applygate.model.inventory import Wave
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Request, present
from applygate.plan import installs, releases
from applygate.sets import details
from applygate.sets.conditions import conditions_of
from applygate.sets.rollback import report, rules
from applygate.sets.rollback.rules import Rollback


@dataclass(frozen=True)
class Pass:
    """What one pass knows besides the facts about objects."""

    spec: manifestset.Spec
    request: Request
    history: list[Json]
    inventory: list[str]
    wave: Wave | None
    fresh: bool  # a new generation, request or release
    now: float
    orphaning: bool | None = None  # whether the set's deletion orphans its objects, once that is known
    rollback: Rollback | None = None
    rollback_error: str | None = None  # why the last `rollback-to` was refused
    more: Json = field(default_factory=dict)  # the fields that other parts of the controller keep


class Report(NamedTuple):
    """A status, and when its timeout will change it."""

    status: Json
    deadline: float | None


def build(facts: Facts, pass_: Pass, last: Json) -> Report:
    """The status that follows `last`."""
    spec = pass_.spec
    now = pass_.now
    since = None if pass_.fresh else times.parse(last.get("waitingSince"))
    wave = pass_.wave
    if since and wave and "wave" in last:
        # Only going forward restarts it, or an early wave that flaps would hold off the timeout for ever.
        since = None if wave > inventory.wave_of(last["wave"]) else since
        wave = max(wave, inventory.wave_of(last["wave"]))
    elif since and not wave and "wave" in last and not facts.obstacle:
        since = None  # pruning has its own time
    deadline = (since or now) + times.seconds(spec.timeout)
    if now >= deadline:
        facts = replace(facts, timed_out=spec.timeout)

    running = facts
    facts = facts.with_unfixed()
    wanted = own = conditions_of(facts)
    of_rollback: Json = {}
    if rollback := pass_.rollback:
        own = conditions_of(running)
        applied = next(each for each in wanted if each.type == "Applied")
        wanted = report.conditions_of(rollback, pass_.history, own, applied)
        of_rollback = report.fields(rollback, own, last, now)
    ready = bool(wanted[0].status)
    stalled = any(each.type == "Stalled" for each in wanted)
    untimed = own[0].status or own[0].reason == Reason.SUSPENDED or facts.suspended is not None
    untimed = untimed or (facts.obstacle is not None and facts.obstacle.reason == Reason.DEPENDENCY_NOT_READY)
    summary, objects = details.describe(facts)
    result = (
        pass_.request.echo(last)
        | {
            "observedUID": pass_.request.uid or None,
            "orphaning": pass_.orphaning,
            "revision": spec.revision if ready else last.get("revision"),
            "conditions": conditions.render(
                wanted, last.get("conditions") or (), pass_.request.generation, now
            ),
            "waitingSince": None if untimed else times.micro_stamp(since or now),
            "wave": inventory.wave_name(wave) if wave and not untimed else None,
            "summary": summary,
            "objects": objects,
            "inventory": pass_.inventory,
            "unsearched": facts.unsearched,
            "rollbackError": pass_.rollback_error,
        }
        | of_rollback
        | pass_.more
    )
    history = pass_.history
    if not facts.deleting:
        why = (rollback.cause or "rolled back on request") if rollback else rules.cause_in(result)
        history = releases.conclude(history, ready, stalled, why)
    result |= {"history": history, "installed": installs.is_installed(history, last.get("installed"))}
    return Report(present(result), None if untimed or now >= deadline else deadline)


def restored(request: Request, last: Json, now: float) -> Json:
    """A Ready status from a backup, with its verdicts taken back. It keeps its UID until objects are seen."""
    message = "restored from a backup; the live objects have not been compared yet"
    return not_begun(message, request, last, now)


def not_begun(message: str, request: Request, last: Json, now: float) -> Json:
    """The status of a set that has yet to take its first step, and so has no verdicts."""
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
    """The status of a set whose inventory cannot be read. All but Ready stays, for a later version."""
    ready = conditions.Condition(
        "Ready", False, Reason.INVENTORY_UNREADABLE, f"{message}. Upgrade the operator"
    )
    old = last.get("conditions") or []
    new = conditions.render(conditions.readiness(ready, stalled=True), old, request.generation, now)
    kept = [each for each in old if each["type"] not in ("Ready", "Stalled", "Reconciling")]
    return last | {"observedGeneration": request.generation, "conditions": new + kept}
