"""What a set's status says of a rollback. The failure that caused it stays in sight. Pure."""

from collections.abc import Sequence

from applygate.model import conditions, text, times
from applygate.model.conditions import Condition
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.model.results import present
from applygate.plan import releases
from applygate.sets.rollback.rules import Rollback

_MESSAGE_BYTES = 1024


def conditions_of(
    rollback: Rollback, history: Sequence[Json], running: Sequence[Condition], applied: Condition
) -> list[Condition]:
    """A set's conditions during a rollback.

    `running` are those that the earlier release would have by itself, and `applied` takes in the failures of
    the spec's release too.
    """
    earlier = releases.title(releases.find(history, rollback.number) or {"number": rollback.number})
    left = releases.title(history[0])
    if rollback.automatic:
        message = f"rolled back to {earlier}; {left} failed: {rollback.cause}"
    else:
        why = f", which was not Ready: {rollback.cause}" if rollback.cause else ""
        message = f"rolled back to {earlier} on request, from {left}{why}"
    if not (own := running[0]).status:
        message += (
            f". The rollback is not complete ({own.reason}): {text.shorten(own.message, _MESSAGE_BYTES)}"
        )
    ready = Condition("Ready", False, Reason.ROLLED_BACK, message)
    others = (each for each in running if each.type in ("Healthy", "Drifted"))
    return [*conditions.readiness(ready, stalled=True), applied, *others]


def fields(rollback: Rollback, running: Sequence[Condition], last: Json, now: float) -> Json:
    """`rolledBackTo` and `rollback` of the status that follows `last`."""
    own = running[0]
    stalled = any(each.type == "Stalled" for each in running)
    since = dig(last, "rollback", "succeededAt") if rollback.succeeded else None
    detail = {
        "automatic": rollback.automatic or None,
        "cause": rollback.cause or None,
        "specHash": rollback.spec_hash,
        "state": "Succeeded" if own.status else "Failed" if stalled else "Progressing",
        "reason": str(own.reason),
        "message": text.shorten(own.message, _MESSAGE_BYTES),
        "succeededAt": since or (times.stamp(now) if own.status else None),
    }
    return {"rolledBackTo": rollback.number, "rollback": present(detail)}


def with_note(status: Json, note: str) -> Json:
    """A stalled status whose message also says why `onFailure` has not rolled it back."""

    def noted(condition: Json) -> Json:
        message = f"{condition['message']} (not rolled back: {note})"
        return condition | {"message": text.shorten(message, conditions.MESSAGE_BYTES)}

    told = [noted(each) if each["type"] in ("Ready", "Stalled") else each for each in status["conditions"]]
    return status | {"conditions": told}
