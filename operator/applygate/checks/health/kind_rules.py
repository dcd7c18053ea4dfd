"""The building blocks of the health rules in `projects`: a KindRule, and the steps that it is made of.

Most functions here return such a step. Lists of kinds, groups and condition types are written as one string,
separated by spaces.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from applygate.checks import status
from applygate.checks.health import findings, general
from applygate.checks.health.findings import (
    CURRENT,
    HealthFinding,
    HealthStep,
    Subject,
    because,
    is_true,
    text,
    waiting,
)

Predicate = Callable[[Subject], bool]


@dataclass(frozen=True, eq=False)
class KindRule:
    """The health rule for some kinds of one project.

    Its checks run in order, and the first that is not Current decides. The general rules run last, so that a
    kind's rule is never weaker than they are, except for what it names in `despite` or `passes_if`.
    """

    project: str
    groups: str  # here and in `kinds`, `*` matches any text
    kinds: str
    checks: tuple[HealthStep, ...]
    expects_status: bool  # if False, an object with no status is Current at once
    when: Predicate | None  # restricts the rule to some objects of its kinds
    despite: str = ""  # fields of the status and types of condition that would mislead the general rules

    def judge(self, subject: Subject) -> HealthFinding | None:
        """Return what the checks find, or None if none of them finds a signal."""
        return findings.combine(check(subject) for check in (*self.checks, self._general))

    def _general(self, subject: Subject) -> HealthFinding | None:
        return general.check(subject.without(self.despite.split()))


@dataclass(frozen=True)
class Project:
    """Creates the rules of one project, such as cert-manager."""

    name: str

    def rule(
        self, groups: str, kinds: str, *checks: HealthStep, when: Predicate | None = None, despite: str = ""
    ) -> KindRule:
        """Create a rule for kinds that always get a status, so that an object without one is InProgress."""
        return KindRule(self.name, groups, kinds, checks, True, when, despite)

    def no_status(
        self, groups: str, kinds: str, *checks: HealthStep, when: Predicate | None = None, despite: str = ""
    ) -> KindRule:
        """Create a rule for kinds that work without a status.

        The checks look for errors that one may still report.
        """
        return KindRule(self.name, groups, kinds, checks, False, when, despite)


def needs(types: str) -> HealthStep:
    """Wait until each of these conditions is present and True."""
    return _all_true(types, required=True)


def needs_if_present(types: str) -> HealthStep:
    """Wait while one of these conditions is present and not True."""
    return _all_true(types, required=False)


def needs_first(types: str) -> HealthStep:
    """Wait until the first of these conditions that is present is True, for a type that was renamed."""

    def check(subject: Subject) -> HealthFinding | None:
        names = types.split()
        return needs(next((n for n in names if n.casefold() in subject.conditions), names[0]))(subject)

    return check


def waits_on(types: str) -> HealthStep:
    """Wait while one of these conditions is True."""
    return _none_true(types, "InProgress")


def fails_on(types: str) -> HealthStep:
    """Fail when one of these conditions is True."""
    return _none_true(types, "Failed")


def fails_on_reason(name: str, reasons: str) -> HealthStep:
    """Fail when a condition is not True, and has one of these reasons."""

    def check(subject: Subject) -> HealthFinding | None:
        entry = subject.conditions.get(name.casefold(), {})
        final = not is_true(entry) and entry.get("reason") in reasons.split()
        return because(entry, "Failed") if final else None

    return check


def field(
    path: str, good: Collection[str], failed: Collection[str] = (), optional: bool = False
) -> HealthStep:
    """Wait until a field of the status has one of the `good` values, and fail on one that is `failed`."""

    def check(subject: Subject) -> HealthFinding | None:
        value = text(subject.at(f"status.{path}"))
        if value in good:
            return CURRENT
        if optional and not value:
            return None
        holder = subject.at(f"status.{path}".rpartition(".")[0])
        found = waiting(f"{path} is {value or 'not set yet'}", findings.explanation(holder))
        return found._replace(state="Failed") if value in failed else found

    return check


def flag(path: str) -> HealthStep:
    """Wait until a field of the status is true."""

    def check(subject: Subject) -> HealthFinding:
        if findings.truth(subject.at(f"status.{path}")):
            return CURRENT
        holder = subject.at(f"status.{path}".rpartition(".")[0])
        return waiting(f"{path} is not true", findings.explanation(holder))

    return check


def unset(path: str, state: Literal["InProgress", "Failed"] = "InProgress") -> HealthStep:
    """Report `state` while a field of the status, such as an error, is set."""

    def check(subject: Subject) -> HealthFinding | None:
        value = subject.at(f"status.{path}")
        if not value:
            return None
        first = value[0] if isinstance(value, list) else value
        return waiting(f"{path} is set", text(first) or findings.explanation(first))._replace(state=state)

    return check


def count(path: str, wanted_at: str, default: int = 0) -> HealthStep:
    """Wait until a number in the status reaches the one at `wanted_at`. An absent count is zero."""

    def check(subject: Subject) -> HealthFinding:
        have = status.count(subject.body, "status", *path.split("."))
        wanted = status.count(subject.body, *wanted_at.split("."), default=default)
        return CURRENT if have >= wanted else waiting(f"{path} is {have} of {wanted}")

    return check


def repeats(path: str, asked_at: str) -> HealthStep:
    """Wait while a field of the status, such as the version that runs, differs from its field in the spec."""

    def check(subject: Subject) -> HealthFinding | None:
        have = subject.at(f"status.{path}")
        asked = subject.at(f"spec.{asked_at}")
        differs = have and asked and have != asked
        return waiting(f"status.{path} does not match spec.{asked_at} yet") if differs else None

    return check


def passes_if(test: Predicate, message: str = "") -> HealthStep:
    """Report Current if the object passes a test, and skip the later checks."""
    return lambda subject: HealthFinding("Current", message, conclusive=True) if test(subject) else None


def only_if(test: Predicate, *checks: HealthStep) -> HealthStep:
    """Run these checks only on the objects that pass a test."""
    return lambda subject: findings.combine(check(subject) for check in checks) if test(subject) else None


def equals(path: str, *values: object) -> Predicate:
    """Predicate whether the field at a path from the top of the object has one of these values."""
    return lambda subject: subject.at(path) in values


def version(*names: str) -> Predicate:
    """Predicate whether an object is in one of these versions of its API."""
    return lambda subject: text(subject.at("apiVersion")).rpartition("/")[2] in names


def _all_true(types: str, required: bool) -> HealthStep:
    names = types.split()

    def check(subject: Subject) -> HealthFinding | None:
        listed = tuple(entry for name in names if (entry := subject.conditions.get(name.casefold())))
        for entry in listed:
            if not is_true(entry):
                return because(entry)
        if required:
            for name in names:
                if name.casefold() not in subject.conditions:
                    return waiting(f"no {name} condition yet", _other_cause(subject))
        return HealthFinding("Current", sources=listed) if listed else None

    return check


def _none_true(types: str, state: Literal["InProgress", "Failed"]) -> HealthStep:
    names = types.casefold().split()

    def check(subject: Subject) -> HealthFinding | None:
        entry = next((subject.conditions[n] for n in names if is_true(subject.conditions.get(n))), None)
        return because(entry, state) if entry else None

    return check


def _other_cause(subject: Subject) -> str:
    """Quote a condition that is not True, which may explain why the required condition is missing."""
    entry = next((entry for entry in subject.conditions.values() if not is_true(entry)), None)
    return because(entry).message if entry else ""
