"""Assembles a set's whole status, and keeps the clock of `timeout` in it. Pure."""

from dataclasses import dataclass, replace

from applygate.model import conditions, inventory, manifestset, times
from applygate.model.objects import Json
from applygate.model.results import Request, present
from applygate.sets import details, history, status


@dataclass(frozen=True)
class Round:
    """What one pass knows besides the facts about objects."""

    spec: manifestset.Spec
    request: Request
    history: list[Json]
    inventory: list[str]
    wave: tuple[int, int] | None
    fresh: bool  # a new generation, request or release
    now: float


def build(facts: status.Facts, round_: Round, last: Json) -> tuple[Json, float | None]:
    """The status, and when it will time out."""
    spec, now = round_.spec, round_.now
    since = None if round_.fresh else times.parse(last.get("waitingSince"))
    wave = round_.wave
    if since and wave and "wave" in last:
        # Only going forward restarts it, or an early wave that flaps would hold off the timeout for ever.
        since = None if wave > inventory.wave_of(last["wave"]) else since
        wave = max(wave, inventory.wave_of(last["wave"]))
    elif since and not wave and "wave" in last and not facts.obstacle:
        since = None  # pruning has its own time
    deadline = (since or now) + times.seconds(spec.timeout)
    if now >= deadline:
        facts = replace(facts, timed_out=spec.timeout)

    wanted = status.conditions_of(facts)
    ready, types = bool(wanted[0].status), {condition.type for condition in wanted}
    untimed = ready or wanted[0].reason == "Suspended" or facts.suspended is not None
    untimed = untimed or (facts.obstacle is not None and facts.obstacle.reason == "DependencyNotReady")
    summary, objects = details.describe(facts)
    result = round_.request.echo(last) | {
        "revision": spec.revision if ready else last.get("revision"),
        "conditions": conditions.render(wanted, last.get("conditions") or (), round_.request.generation, now),
        "waitingSince": None if untimed else times.micro_stamp(since or now),
        "wave": inventory.wave_name(wave) if wave and not untimed else None,
        "summary": summary,
        "objects": objects,
        "inventory": round_.inventory,
        "history": round_.history
        if facts.deleting
        else history.conclude(round_.history, ready, "Stalled" in types),
    }
    return present(result), None if untimed or now >= deadline else deadline


def unreadable(message: str, request: Request, last: Json, now: float) -> Json:
    """The stored status stays as it is, for the version that can read it."""
    ready = conditions.Condition("Ready", False, "InventoryUnreadable", f"{message}. Upgrade the operator")
    old = last.get("conditions") or []
    new = conditions.render(conditions.readiness(ready, stalled=True), old, request.generation, now)
    kept = [each for each in old if each["type"] not in ("Ready", "Stalled", "Reconciling")]
    return last | {"observedGeneration": request.generation, "conditions": new + kept}
