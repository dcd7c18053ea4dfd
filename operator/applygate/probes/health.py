"""Evaluates a check on one object, with the rules of `--health-rules` in place of built-in health."""

from collections.abc import Sequence
from typing import NamedTuple

from applygate.checks.evaluate import CheckContext, Verdict, built_in_health, evaluate
from applygate.checks.expression import Check, Healthy
from applygate.checks.health import Health, overrides
from applygate.model.objects import Json, dig

HEALTHY = Healthy("healthy")


class Judgement(NamedTuple):
    """The result of a check, both as a gate reports it and as a set does."""

    verdict: Verdict
    health: Health


def judge(
    check: Check,
    fail_when: Check | None,
    body: Json | None,
    context: CheckContext,
    rules: Sequence[overrides.HealthRule] = (),
) -> Judgement:
    """Evaluate a check on an object, or on its absence if `body` is None.

    The check `healthy` means the first of `rules` that matches the object, or else built-in health.
    """
    if rule := find_rule(rules, check, body):
        verdict = evaluate(rule.check, rule.fail_when, body, context)
        if fail_when and verdict.state == "Pending":
            verdict = evaluate(rule.check, fail_when, body, context)
        return Judgement(verdict, overrides.as_health(verdict, rule.name))
    verdict = evaluate(check, fail_when, body, context)
    if isinstance(check, Healthy) and fail_when is None:
        return Judgement(verdict, built_in_health(body, context))
    return Judgement(verdict, overrides.as_health(verdict))


def find_rule(
    rules: Sequence[overrides.HealthRule], check: Check, body: Json | None
) -> overrides.HealthRule | None:
    """Return the rule that replaces the check `healthy`. None does while the object is being deleted."""
    if body and isinstance(check, Healthy) and not dig(body, "metadata", "deletionTimestamp"):
        return overrides.find(rules, body)
    return None
