"""Explain why a valid check will probably never be met by this object, and suggest a check that would be."""

import re
from collections.abc import Iterator
from typing import Any

from applygate.checks import expression, health, status, words
from applygate.checks.results import CheckResult
from applygate.model.objects import JOB, Json, dig
from applygate.model.reasons import Reason

_REPLICA_SET = "availableReplicas fullyLabeledReplicas readyReplicas"
# The fields of each kind's status that the API omits while they are zero or empty.
_OMITTED = {
    ("", "ReplicationController"): _REPLICA_SET,
    ("apps", "DaemonSet"): "numberAvailable numberUnavailable updatedNumberScheduled",
    ("apps", "Deployment"): "availableReplicas readyReplicas replicas unavailableReplicas updatedReplicas",
    ("apps", "ReplicaSet"): _REPLICA_SET,
    ("apps", "StatefulSet"): "currentReplicas readyReplicas updatedReplicas",
    ("autoscaling", "HorizontalPodAutoscaler"): "currentReplicas",
    ("batch", "CronJob"): "active",
    JOB: "active failed succeeded",
}
_COUNT = r"(?<![\w.])self\.status\.(\w+)"
_WANTS_ZERO = r"\s*(?:==\s*0|<=\s*[0-9]+|<\s*[1-9][0-9]*)(?![\w.])"
_CEL_ZEROES = (  # each pattern, with the value that an absent field stands for
    (re.compile(_COUNT + f"(?={_WANTS_ZERO})"), "0"),
    (re.compile(r"(?:(?<=\b0 == )|(?<=\b0==))" + _COUNT + r"(?![\w.(\[])"), "0"),
    (re.compile(_COUNT + rf"(?=(?:\.size\(\)|\)){_WANTS_ZERO})"), "[]"),
)
_MAX_DEPTH = 6


def explain(check: expression.Check, body: Json, result: CheckResult) -> str | None:
    """Return a message that says why an unmet check will stay unmet, or None if it may still be met."""
    if result.reason not in (Reason.FIELD_ABSENT, Reason.VALUE_DIFFERS):
        return None
    if zero := omitted_zero(check, body, guess=result.reason == Reason.FIELD_ABSENT):
        return zero if result.reason == Reason.FIELD_ABSENT else f"{result.seen}; {zero}"
    why = _explain_ended(check, body) or _explain_nested_condition(check, body)
    return why and f"{result.seen}; {why}"


def omitted_zero(check: expression.Check, body: Json, guess: bool = False) -> str | None:
    """If the check waits for a zero value that the API omits, return advice with a check that would work.

    With `guess`, also suspect a field that is not known to be omitted, if it is absent and its parent exists.
    """
    omitted = _OMITTED.get(status.group_kind(body), "").split()
    if isinstance(check, expression.JsonPath) and check.value in ("0", "false"):
        names = [step.text.removeprefix(".") for step in check.steps]
        if len(names) < 2 or not all(name.isidentifier() for name in names):
            return None
        *holder, name = names
        is_known = holder == ["status"] and name in omitted and check.value == "0"
        is_absent = isinstance(dig(body, *holder), dict) and dig(body, *names) is None
        fix = f"self.{'.'.join(holder)}.?{name}.orValue({check.value}) == {check.value}"
        if is_known or (guess and is_absent):
            return _zero_advice(name, check.value, fix, is_known)
    if isinstance(check, expression.Cel):
        fix = check.source
        found = []
        for pattern, zero in _CEL_ZEROES:
            for name in pattern.findall(check.source):
                is_absent = bool(body.get("status")) and dig(body, "status", name) is None
                if (name in omitted or (guess and is_absent)) and f"has(self.status.{name})" not in fix:
                    fix = re.sub(rf"\bself\.status\.{name}\b", f"self.status.?{name}.orValue({zero})", fix)
                    found.append((name, "0" if zero == "0" else "empty"))
        if found:
            return _zero_advice(*found[0], fix, is_known=found[0][0] in omitted)
    return None


def _zero_advice(name: str, zero: str, fix: str, is_known: bool) -> str:
    if is_known:
        return f"the API omits {name} when it is {zero}, so use cel={fix}"
    return f"{name} is absent; if it is omitted when it is {zero}, use cel={fix}"


def _explain_ended(check: expression.Check, body: Json) -> str | None:
    """If a Pod or a Job has ended, say so, and say how to wait for that end or to fail on it."""
    outcome = health.finished(body)
    if outcome is None or not expression.reads_status(check):
        return None
    is_job = status.group_kind(body) == JOB
    if outcome == "Succeeded":
        fix = "condition=Complete" if is_job else "jsonpath={.status.phase}=Succeeded"
        return (
            f"the {body['kind']} has succeeded and will not run again; to wait for that, use {fix} or healthy"
        )
    fix = "condition=Failed" if is_job else "jsonpath={.status.phase}=Failed"
    reason = dig(status.condition(body, "Failed") if is_job else body["status"], "reason")
    failed = f"the {body['kind']} has failed" + (f" ({words.line(reason, 40)})" if reason else "")
    return f"{failed} and will not run again; to fail on that, use healthy or add failWhen: {fix}"


def _explain_nested_condition(check: expression.Check, body: Json) -> str | None:
    """Say how to check a condition that is not in `status.conditions`, but deeper in the status."""
    if not isinstance(check, expression.Condition) or status.condition(body, check.type):
        return None
    for path, type_ in _conditions_below(body.get("status"), ".status", 0):
        if type_.casefold() == check.type.casefold():
            exact = expression.Condition(check.text, type_, check.status)
            return f"it is further down, so use {exact.as_json_path(path, masked=False)}"
    return None


def _conditions_below(value: Any, path: str, depth: int) -> Iterator[tuple[str, str]]:
    """Yield each condition below a value, as the JSONPath of its list and its type."""
    if isinstance(value, list) and depth < _MAX_DEPTH:
        for entry in value:
            if path.endswith(".conditions") and isinstance(dig(entry, "type"), str):
                yield path, entry["type"]
            else:
                yield from _conditions_below(entry, f"{path}[*]", depth + 1)
    elif isinstance(value, dict) and depth < _MAX_DEPTH:
        for key, child in value.items():
            yield from _conditions_below(child, f"{path}.{key if key.isidentifier() else '*'}", depth + 1)
