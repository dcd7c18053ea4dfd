"""Computes a gate's status from the verdicts of its checks, its last status and the time."""

from collections.abc import Sequence
from typing import NamedTuple

from applygate.checks.evaluate import Verdict
from applygate.model import conditions, text, times, waitgate
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Request, present
from applygate.probes import question

_MESSAGE_BYTES = 1024
_RETRY_SECONDS = 1.0


class GateStatus(NamedTuple):
    """A gate's new status, and when to compute it again."""

    status: Json
    again_at: float | None  # when a timer (`timeout` or `stableFor`) will change the status


def is_open(request: Request, status: Json) -> bool:
    """Return whether the status says Open, and was written for this request."""
    return status.get("phase") == "Open" and not request.is_new(status)


def latched(request: Request, status: Json) -> Json:
    """Return the status of a latched gate, which stays Open while only observedGeneration is updated."""
    kept = [each | {"observedGeneration": request.generation} for each in status.get("conditions") or ()]
    return present(status | request.echo(status) | {"conditions": kept})


def build(
    spec: waitgate.Spec,
    request: Request,
    verdicts: Sequence[Verdict],
    broke: bool,
    last: Json,
    now: float,
    at_one_time: bool = True,
) -> GateStatus:
    """Compute a gate's status from one verdict for each check.

    `broke` says that a check was unmet since the last call, which restarts `stableFor`. The timers of
    `timeout` and `stableFor` continue from `last`, unless the request is new. If `at_one_time` is False, the
    checks were not seen to hold together, and the gate does not open yet.
    """
    timers = {} if request.is_new(last) else last
    worst = min(verdicts, key=question.rank)
    phase = "Failed" if worst.state == "Failed" else "Pending"
    reason = worst.reason
    message = worst.message
    if (unmet := sum(verdict.state != "Met" for verdict in verdicts)) > 1:
        message += f" (and {text.count(unmet - 1, 'other check')})"

    met_since = None
    opens_at = None
    if worst.state == "Met":
        if spec.stable_for:
            met_since = (None if broke else times.parse(timers.get("metSince"))) or now
            opens_at = met_since + times.seconds(spec.stable_for)
        lasted = opens_at is None or now >= opens_at
        if lasted and not at_one_time:
            reason = Reason.STABILIZING
            opens_at = now + _RETRY_SECONDS
            message = "each check is met, but they have not been seen to hold at one time yet"
        elif lasted:
            phase = "Open"
            reason = Reason.OPEN
            opens_at = None
            if len(verdicts) > 1:
                unjudged = [verdict.message for verdict in verdicts if not verdict.judged]
                message = text.some([f"all {len(verdicts)} checks are met", *unjudged])
        else:
            reason = Reason.STABILIZING
            message = f"all checks are met, and must stay so for {spec.stable_for}"

    waiting_since = None
    deadline = None
    if phase == "Pending":
        waiting_since = times.parse(timers.get("waitingSince")) or now
        deadline = waiting_since + times.seconds(spec.timeout) if spec.timeout else None
        if deadline is not None and now >= deadline:
            phase = "Failed"
            reason = Reason.TIMED_OUT
            message = f"after {spec.timeout}: {message}"
            deadline = None

    ready = conditions.Condition("Ready", phase == "Open", reason, message)
    wanted = conditions.readiness(ready, stalled=phase == "Failed", reconciling=phase == "Pending")
    status = request.echo(last) | {
        "phase": phase,
        "revision": spec.revision if phase == "Open" else last.get("revision"),
        "conditions": conditions.render(wanted, last.get("conditions") or (), request.generation, now),
        "checks": [_result(verdict) for verdict in verdicts],
        "waitingSince": waiting_since and times.micro_stamp(waiting_since),
        "metSince": met_since and times.micro_stamp(met_since),
    }
    return GateStatus(present(status), times.earliest(opens_at, deadline))


def _result(verdict: Verdict) -> Json:
    observed = verdict.observed and text.shorten(verdict.observed, _MESSAGE_BYTES)
    message = text.shorten(verdict.message, _MESSAGE_BYTES)
    return present(
        {"state": verdict.state, "reason": str(verdict.reason), "message": message, "observed": observed}
    )
