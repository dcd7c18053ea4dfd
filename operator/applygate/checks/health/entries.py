"""What the table of kinds is written in: an entry, and the checks that it is made of.

Lists of kinds, groups and condition types are written as one string, with spaces between them.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from applygate.checks import status
from applygate.checks.health import findings
from applygate.checks.health.findings import CURRENT, Check, Finding, Subject, because, is_true, text, waiting

Test = Callable[[Subject], bool]


@dataclass(frozen=True, eq=False)
class Entry:
    """The rule for some kinds of one project. Its checks are asked in order, and the first objection wins."""

    project: str
    groups: str  # `*` stands for any text, in kinds too
    kinds: str
    checks: tuple[Check, ...]
    status_comes: bool  # if not, an object with no status is Current at once
    when: Test | None  # narrows the entry to some objects of its kinds

    def judge(self, subject: Subject) -> Finding | None:
        """Return what the checks find, or None if none of them finds a signal."""
        return findings.combine(check(subject) for check in self.checks)


@dataclass(frozen=True)
class Project:
    """Makes the entries of one project."""

    name: str

    def rule(self, groups: str, kinds: str, *checks: Check, when: Test | None = None) -> Entry:
        """Describe kinds that always get a status, and so wait for one."""
        return Entry(self.name, groups, kinds, checks, True, when)

    def no_status(self, groups: str, kinds: str, *checks: Check, when: Test | None = None) -> Entry:
        """Describe kinds that work without a status. The checks are for faults that one may still report."""
        return Entry(self.name, groups, kinds, checks, False, when)


def needs(types: str) -> Check:
    """Wait until each of these conditions is there and True."""
    return _all_true(types, required=True)


def holds(types: str) -> Check:
    """Wait while one of these conditions is there and not True."""
    return _all_true(types, required=False)


def needs_first(types: str) -> Check:
    """Go by the first of these conditions that is there, for a type that has been renamed."""

    def check(subject: Subject) -> Finding | None:
        names = types.split()
        return needs(next((n for n in names if n.casefold() in subject.conditions), names[0]))(subject)

    return check


def waits_on(types: str) -> Check:
    """Wait while one of these conditions is True."""
    return _none_true(types, "InProgress")


def fails_on(types: str) -> Check:
    """Fail when one of these conditions is True."""
    return _none_true(types, "Failed")


def fails_on_reason(name: str, reasons: str) -> Check:
    """Fail when a condition is not True, and has one of these reasons."""

    def check(subject: Subject) -> Finding | None:
        entry = subject.conditions.get(name.casefold(), {})
        final = not is_true(entry) and entry.get("reason") in reasons.split()
        return because(entry, "Failed") if final else None

    return check


def field(path: str, good: Collection[str], failed: Collection[str] = (), optional: bool = False) -> Check:
    """Wait until a field of the status has one of the `good` values, and fail on one that is `failed`."""

    def check(subject: Subject) -> Finding | None:
        value = text(subject.at(f"status.{path}"))
        if value in good:
            return CURRENT
        if optional and not value:
            return None
        holder = subject.at(f"status.{path}".rpartition(".")[0])
        found = waiting(f"{path} is {value or 'not set yet'}", findings.explanation(holder))
        return found._replace(state="Failed") if value in failed else found

    return check


def flag(path: str) -> Check:
    """Wait until a field of the status is true."""

    def check(subject: Subject) -> Finding:
        if findings.truth(subject.at(f"status.{path}")):
            return CURRENT
        holder = subject.at(f"status.{path}".rpartition(".")[0])
        return waiting(f"{path} is not true", findings.explanation(holder))

    return check


def unset(path: str, state: Literal["InProgress", "Failed"] = "InProgress") -> Check:
    """Object while a field of the status, such as an error, is set."""

    def check(subject: Subject) -> Finding | None:
        value = subject.at(f"status.{path}")
        if not value:
            return None
        first = value[0] if isinstance(value, list) else value
        return waiting(f"{path} is set", text(first) or findings.explanation(first))._replace(state=state)

    return check


def count(path: str, wanted_at: str, default: int = 0) -> Check:
    """Wait until a number in the status reaches the one at `wanted_at`. An absent count is zero."""

    def check(subject: Subject) -> Finding:
        have = status.count(subject.body, "status", *path.split("."))
        wanted = status.count(subject.body, *wanted_at.split("."), default=default)
        return CURRENT if have >= wanted else waiting(f"{path} is {have} of {wanted}")

    return check


def passes_if(test: Test, message: str = "") -> Check:
    """Call an object Current, whatever the later checks would say."""
    return lambda subject: Finding("Current", message, conclusive=True) if test(subject) else None


def only_if(test: Test, *checks: Check) -> Check:
    """Ask these checks only of the objects that pass a test."""
    return lambda subject: findings.combine(check(subject) for check in checks) if test(subject) else None


def equals(path: str, *values: object) -> Test:
    """Test whether the field at a path from the top of the object has one of these values."""
    return lambda subject: subject.at(path) in values


def version(*names: str) -> Test:
    """Test whether an object is in one of these versions of its API."""
    return lambda subject: text(subject.at("apiVersion")).rpartition("/")[2] in names


def _all_true(types: str, required: bool) -> Check:
    names = types.split()

    def check(subject: Subject) -> Finding | None:
        listed = tuple(entry for name in names if (entry := subject.conditions.get(name.casefold())))
        for entry in listed:
            if not is_true(entry):
                return because(entry)
        if required:
            for name in names:
                if name.casefold() not in subject.conditions:
                    return waiting(f"no {name} condition yet", _other_cause(subject))
        return Finding("Current", sources=listed) if listed else None

    return check


def _none_true(types: str, state: Literal["InProgress", "Failed"]) -> Check:
    names = types.casefold().split()

    def check(subject: Subject) -> Finding | None:
        entry = next((subject.conditions[n] for n in names if is_true(subject.conditions.get(n))), None)
        return because(entry, state) if entry else None

    return check


def _other_cause(subject: Subject) -> str:
    """Quote a condition that is not True, which may tell why the one that we need is missing."""
    entry = next((entry for entry in subject.conditions.values() if not is_true(entry)), None)
    return because(entry).message if entry else ""
