"""Evaluate one `condition=`, `jsonpath=` or `cel=` check against an object that exists.

With `masked`, a result shows no value of the object.
"""

import json
from dataclasses import dataclass
from typing import Any

import jsonpath_ng

from applygate.checks import expression, freshness, status, words
from applygate.checks.cel import execution, references
from applygate.checks.jsonpath import dialect, paths
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason


@dataclass(frozen=True)
class CheckResult:
    """What one check found in one object, before `failWhen` and the goal are added to make a Verdict."""

    reason: Reason  # Met, FieldAbsent, StaleStatus, ValueDiffers or CheckFailed
    seen: str  # what the object has, as part of a message
    observed: str | None = None  # the value alone
    # The parts of the status that the result depends on, which must be up to date. None is the whole status.
    sources: tuple[Any, ...] = ()
    recheck_at: float | None = None  # when the result will change even if the object does not
    judged: bool = True  # False if it is Met without evidence


def condition(check: expression.Condition, body: Json, masked: bool) -> CheckResult:
    """Compare a condition's status with the status that the check expects."""
    found = status.condition(body, check.type)
    if found is None or found.get("status") is None:
        others = words.listing(entry["type"] for entry in status.conditions(body) if entry is not found)
        seen = f"it is absent; there are {others}" if others else "there are no conditions yet"
        return CheckResult(Reason.FIELD_ABSENT, "it is absent" if masked else seen)
    met = status.has_status(found, check.status)
    if masked:
        return CheckResult(
            Reason.MET if met else Reason.VALUE_DIFFERS, "its status is masked", sources=(found,)
        )
    observed = _show_value(found["status"])
    seen = words.join(f"it is {observed}", words.cause(found))
    return CheckResult(Reason.MET if met else Reason.VALUE_DIFFERS, seen, observed, (found,))


def json_path(check: expression.JsonPath, body: Json, masked: bool) -> CheckResult:
    """Compare every value at the check's path with the expected value, if the check has one.

    Raises InvalidCheck if a map or a list is compared with a value.
    """
    followed = paths.follow(check.steps, body)
    if not followed.matches:
        return CheckResult(Reason.FIELD_ABSENT, _explain_no_match(check.steps, followed, masked))
    values = [value for value in followed.matches.values() if value is not None]
    if check.value is not None and any(isinstance(value, dict | list) for value in values):
        raise expression.InvalidCheck(
            f"{dialect.format_path(check.steps, masked)} is a map or a list, which cannot equal a value; "
            "go on to a field or an entry, or use cel="
        )
    if not values or (check.value is not None and len(values) < len(followed.matches)):
        return CheckResult(Reason.FIELD_ABSENT, "one of them is null" if values else "it is null")
    met = check.value is None or all(_equals(value, check.value) for value in values)
    sources = freshness.sources(body, [*followed.matches, *paths.tested(check.steps, body, followed)])
    if masked:
        return CheckResult(
            Reason.MET if met else Reason.VALUE_DIFFERS, "its value is masked", sources=sources
        )
    if len(values) == 1:
        observed = _show_value(values[0])
        seen = f"it is {observed or 'empty'}"
    else:
        observed = words.line(words.listing(map(_show_value, values)), 200)
        seen = f"the values are {observed}"
    return CheckResult(Reason.MET if met else Reason.VALUE_DIFFERS, seen, observed, sources)


def cel_result(check: expression.Cel, body: Json, masked: bool) -> CheckResult:
    """Run the check's CEL expression. Call this only in a worker process."""
    result = execution.run(check.source, body, masked)
    sources = (
        (None, *_stale_sources(check, body, masked, result)) if references.reads_status(check.source) else ()
    )
    chains = references.required_chains(check.source)
    if isinstance(result, bool):
        known = {".".join(names): dig(body, *names) for names in chains if not masked}
        plain = (
            f"{name} is {_show_value(v)}" for name, v in known.items() if isinstance(v, str | int | float)
        )
        seen = words.join(f"it is {_show_value(result)}", ", ".join(plain))
        return CheckResult(
            Reason.MET if result else Reason.VALUE_DIFFERS,
            seen,
            None if masked else _show_value(result),
            sources,
        )
    if not result.absent:
        return CheckResult(
            Reason.VALUE_DIFFERS, "a value does not suit it" if masked else result.why, None, sources
        )
    for names in chains:
        for depth, name in enumerate(names):
            holder = dig(body, *names[:depth])
            if name == result.key and isinstance(holder, dict) and holder.get(name) is None:
                return CheckResult(
                    Reason.FIELD_ABSENT,
                    _explain_missing_key(".".join(["self", *names[:depth]]), name, [holder]),
                )
    # A computed key may be a value of the object, so it is masked too.
    return CheckResult(Reason.FIELD_ABSENT, "a field is absent" if masked else result.why)


def _stale_sources(check: expression.Cel, body: Json, masked: bool, result: object) -> list[Json]:
    """List the out-of-date entries of the status, if the result of an expression depends on any of them.

    To find out, run the expression again without their content. So an unrelated stale entry delays nothing.
    """
    if not isinstance(result, bool) or not (stale := freshness.stale_entries(body)):
        return []
    named = references.literals(check.source)
    optional = references.optional_fields(check.source)
    by_type = any(entry["type"] in named for entry in freshness.all_conditions(body))
    suspects = [each for each in stale if not by_type or str(each.get("type")) in named or "type" not in each]
    # If the expression allows a field to be absent, running it without that field proves nothing.
    if any(optional.intersection(entry) for entry in suspects):
        return suspects
    if any(str(entry.get("type")) in named for entry in status.conditions(body) if entry in suspects):
        return suspects
    try:
        same = execution.run(check.source, freshness.blank_entries(body, stale, named), masked) == result
    except expression.InvalidCheck:
        same = False
    return [] if same else suspects or stale


def _explain_no_match(steps: dialect.PathSteps, followed: paths.PathResult, masked: bool) -> str:
    step = steps[followed.taken]
    where = dialect.format_path(steps[: followed.taken], masked) or "the object"
    if followed.taken and any(
        isinstance(node, jsonpath_ng.Descendants) for node in steps[followed.taken - 1].nodes
    ):
        return f"nothing below {where.removesuffix('.') or 'the object'} matches"
    if all(value is None for value in followed.before):
        return f"{where} is null"
    lists = [value for value in followed.before if isinstance(value, list)]
    if step.filter and any(lists):
        there = "" if masked else words.listing(map(_show_value, paths.compared(step.filter, lists)))
        return f"no entry of {where} passes the filter" + (f"; it sees {there}" if there else "")
    if lists:
        longest = max(map(len, lists))
        return f"{where} is a list of {longest}" if longest else f"{where} is empty"
    maps = [value for value in followed.before if isinstance(value, dict)]
    if not maps:
        return f"{where} is a plain value"
    return _explain_missing_key(where, dialect.format_path((step,), masked).removeprefix("."), maps)


def _explain_missing_key(where: str, name: str, maps: list[Json]) -> str:
    keys = words.listing(key for holder in maps for key, value in holder.items() if value is not None)
    return f"{where} has no {name}, only {keys}" if keys else f"{where} is empty"


def _show_value(value: Any) -> str:
    """Describe a value briefly for a message: a map by its keys, and a list by its length."""
    if isinstance(value, dict):
        return words.line(f"a map of {words.listing(value)}", 120) if value else "{}"
    if isinstance(value, list):
        return f"a list of {len(value)}" if value else "[]"
    return words.line(value if isinstance(value, str) else json.dumps(value), 120)


def _equals(value: str | int | float, expected: str) -> bool:
    """Return whether a scalar of the object equals the check's expected value, which is text."""
    if isinstance(value, float):
        return bool(expression.NUMBER.fullmatch(expected)) and float(expected) == value
    return (value.strip() if isinstance(value, str) else json.dumps(value)) == expected
