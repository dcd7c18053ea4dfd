"""Evaluate one check and its `failWhen` against one object.

The first reason that applies wins: InvalidCheck, Met, CheckFailed, ObjectNotFound, FieldAbsent, StaleStatus,
ValueDiffers. A stale status neither meets nor fails a check, and the status of a terminating object meets
none. A masked verdict holds no value of the object.
"""

import dataclasses
import re
from dataclasses import dataclass
from typing import Literal

from applygate.checks import advice, expression, freshness, health, results, status, visibility, words
from applygate.checks.cel import execution
from applygate.checks.expression import Check
from applygate.checks.jsonpath import dialect
from applygate.checks.results import CheckResult
from applygate.model import text
from applygate.model.objects import SECRET, Json, dig
from applygate.model.reasons import Reason

# A check that contains one of these words is about the deletion itself, so a terminating object can meet it.
_DELETION_WORDS = re.compile("deleti|deleted|terminating(?!replicas)|finaliz|disruptiontarget", re.IGNORECASE)


@dataclass(frozen=True)
class Verdict:
    """The result of a check: whether it is met, and why or why not."""

    state: Literal["Met", "Pending", "Failed"]
    reason: Reason
    message: str
    observed: str | None = None  # the value that the object has, unless it is masked
    recheck_at: float | None = None  # when the verdict will change even if the object does not
    judged: bool = True  # False if it is Met without evidence, which the message then explains


@dataclass(frozen=True)
class CheckContext:
    """What an evaluation needs to know besides the check and the object."""

    now: float
    ignore_observed_generation: bool = False  # trust a status that is of an older generation
    signs: health.StatusSigns = health.StatusSigns()  # noqa: RUF009 - a tuple
    masked: bool = False  # show no value of the object
    old_since: float | None = None  # since when the status is older than the spec; see `status_age`
    has_passed: bool = False  # the object has passed as it is now, so it does not wait for a first status
    # These checks see only `visibility.visible_part`. Built-in health and staleness read the whole object.
    restricted: tuple[Check, ...] = ()


def evaluate(check: Check, fail_when: Check | None, body: Json | None, context: CheckContext) -> Verdict:
    """Evaluate a check and its `failWhen` against an object. `body` is None if the object does not exist.

    An invalid check gives a Failed verdict, and does not raise. A Secret is always masked.
    """
    if body is not None and status.group_kind(body) == SECRET:
        context = dataclasses.replace(context, masked=True)
    error_prefix = ""
    try:
        wanted = _run_check(check, body, context)
        error_prefix = "failWhen: "
        failure = _run_check(fail_when, body, context) if fail_when else None
    except expression.InvalidCheck as error:
        return Verdict("Failed", Reason.INVALID_CHECK, words.line(f"{error_prefix}{error}"))

    if body is not None and _is_met_by_terminating(check, body, wanted):
        seen = "being deleted" if context.masked else health.deletion(body)
        wanted = CheckResult(Reason.VALUE_DIFFERS, f"it is {seen}", wanted.observed)
    elif body is not None and not context.masked and wanted.judged:
        visible = visibility.visible_part(body) if context.restricted else body
        wanted = dataclasses.replace(wanted, seen=_with_advice(check, fail_when, visible, wanted))

    goal = _describe_goal(check, context.masked)
    if wanted.reason == Reason.MET:
        # Keep the value out of the message, since it can go on changing. It is in `observed`.
        has_no_value = isinstance(check, expression.Healthy | expression.Create | expression.Delete)
        seen = wanted.seen if has_no_value or not wanted.judged else f"met: {goal}"
        return Verdict("Met", Reason.MET, words.line(seen), wanted.observed, judged=wanted.judged)
    if fail_when and failure and failure.reason == Reason.MET and failure.judged:
        message = f"failWhen is met: {_describe_goal(fail_when, context.masked)} ({failure.seen})"
        return Verdict("Failed", Reason.CHECK_FAILED, words.line(message), failure.observed)
    if wanted.reason == Reason.CHECK_FAILED:
        return Verdict("Failed", Reason.CHECK_FAILED, words.line(wanted.seen), wanted.observed)
    times = [result.recheck_at for result in (wanted, failure) if result and result.recheck_at]
    return Verdict(
        "Pending",
        Reason.OBJECT_NOT_FOUND if body is None else wanted.reason,
        words.line(f"waiting for {goal}: {wanted.seen}"),
        wanted.observed,
        min(times, default=None),
    )


def _run_check(check: Check, body: Json | None, context: CheckContext) -> CheckResult:
    """Evaluate one check alone. A result that depends on an out-of-date status becomes StaleStatus."""
    if body is None:
        if isinstance(check, expression.Cel):
            execution.validate(check.source, context.masked)
        return CheckResult(
            Reason.MET if isinstance(check, expression.Delete) else Reason.FIELD_ABSENT, "not found"
        )
    visible = visibility.visible_part(body) if check in context.restricted else body
    match check:
        case expression.Create():
            return CheckResult(Reason.MET, "it exists")
        case expression.Delete():
            is_terminating = dig(body, "metadata", "deletionTimestamp") and not context.masked
            return CheckResult(
                Reason.VALUE_DIFFERS, health.deletion(body) if is_terminating else "it still exists"
            )
        case expression.Healthy():
            return _check_health(body, context)
        case expression.Condition():
            result = results.condition(check, visible, context.masked)
        case expression.JsonPath():
            result = results.json_path(check, visible, context.masked)
        case expression.Cel():
            result = results.cel_result(check, visible, context.masked)
    for source in result.sources:
        if stale := freshness.staleness(body, source, context.ignore_observed_generation):
            seen = "the status is out of date" if context.masked else stale
            return CheckResult(Reason.STALE_STATUS, seen, result.observed)
    if not result.sources or context.ignore_observed_generation:
        return result
    if health.has_unseen_spec(body):
        return CheckResult(Reason.STALE_STATUS, health.UNSEEN_SPEC, result.observed)
    if context.old_since is None or result.reason != Reason.MET:
        return result
    # A check that is met is like a success of built-in health.
    counted = _with_old_status(health.Health("Current"), body, context)
    reason = Reason.STALE_STATUS if counted.judged else Reason.MET
    return dataclasses.replace(
        result, reason=reason, seen=counted.message, recheck_at=counted.recheck_at, judged=counted.judged
    )


def _is_met_by_terminating(check: Check, body: Json, result: CheckResult) -> bool:
    """Return whether the check is met only by the status of a terminating object, which does not count."""
    if result.reason != Reason.MET or not result.sources or not dig(body, "metadata", "deletionTimestamp"):
        return False
    awaits_unready = isinstance(check, expression.Condition) and (
        check.type.casefold() in ("ready", "available") and check.status.casefold() == "false"
    )
    return not (awaits_unready or _DELETION_WORDS.search(check.text))


def _with_advice(check: Check, fail_when: Check | None, body: Json, result: CheckResult) -> str:
    """Return the result's message, with advice if the check or its `failWhen` can never be met."""
    if better := advice.explain(check, body, result):
        return better
    waits = result.reason in (Reason.FIELD_ABSENT, Reason.VALUE_DIFFERS)
    never_fails = advice.omitted_zero(fail_when, body) if fail_when and waits else None
    return f"{result.seen}; failWhen: {never_fails}" if never_fails else result.seen


def built_in_health(body: Json | None, context: CheckContext) -> health.Health:
    """Return an object's health by the built-in rules, with all that the context knows about its status."""
    found = health.assess(body, context.now, context.signs, context.ignore_observed_generation)
    if context.has_passed:
        found = health.without_waiting(found)
    if body is not None and _has_old_verdict(body, context):
        return _with_old_status(found, body, context)
    return found


def _with_old_status(found: health.Health, body: Json, context: CheckContext) -> health.Health:
    return health.with_old_status(found, context.old_since, context.now, health.has_early_echo(body))


def _has_old_verdict(body: Json, context: CheckContext) -> bool:
    is_old = context.old_since is not None and not context.ignore_observed_generation
    return is_old and not health.needs_no_status(body)


def _check_health(body: Json, context: CheckContext) -> CheckResult:
    found = built_in_health(body, context)
    seen = found.state if context.masked else found.message
    if not found.judged:
        return CheckResult(Reason.MET, found.message or text.NOT_JUDGED, found.state, judged=False)
    if found.state == "Current":
        return CheckResult(Reason.MET, "healthy" if context.masked else seen or "healthy", found.state)
    if found.state == "Failed":
        return CheckResult(Reason.CHECK_FAILED, seen, found.state)
    stale = found.state == "InProgress" and (
        _has_old_verdict(body, context) or health.staleness(body, context.ignore_observed_generation)
    )
    return CheckResult(
        Reason.STALE_STATUS if stale else Reason.VALUE_DIFFERS, seen, found.state, recheck_at=found.recheck_at
    )


def _describe_goal(check: Check, masked: bool) -> str:
    """Describe what a check waits for, to follow the words "waiting for"."""
    match check:
        case expression.Create():
            return "creation"
        case expression.Delete():
            return "deletion"
        case expression.Healthy():
            return "health"
        case expression.Condition():
            return words.line(f"condition {check.type}" + ("" if masked else f"={check.status}"), 120)
        case expression.Cel():
            return "the CEL expression" if masked else words.line(check.source, 120)
        case expression.JsonPath():
            path = dialect.format_path(check.steps, masked)
            if check.value is None:
                return f"a value at {path}"
            return f"the expected value at {path}" if masked else f"{path}={words.line(check.value, 80)}"
