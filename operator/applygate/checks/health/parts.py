"""The general rules for the parts of a status, such as the report of each parent, member or component."""

from collections.abc import Iterator
from itertools import islice

from applygate.checks import words
from applygate.checks.health import conditions, fields, findings, vocabulary
from applygate.checks.health.findings import Finding, Subject, text
from applygate.checks.health.vocabulary import wordset
from applygate.model.objects import Json

_NOT_PARTS = wordset("conditions deprecated history previous")
# Only under such a name is a list surely of present parts, and not of past runs or backups.
_REPORTS = wordset("components members status statuses")


def by_conditions(subject: Subject) -> Finding | None:
    """Judge the conditions of each part, such as `parents[].conditions`."""
    parts = ((key, name, part) for key, name, part in _parts(subject) if "conditions" in part)
    return findings.combine(
        _about(key, name, conditions.judge(Subject(subject.body, findings.read_conditions(part))))
        for key, name, part in islice(parts, findings.MOST_READ)
    )


def by_phases(subject: Subject) -> Finding | None:
    """Judge the phase of each part, such as `statuses.*.state`."""
    parts = (
        (key, name, part)
        for key, name, part in _parts(subject)
        if name and not _REPORTS.isdisjoint(vocabulary.split(key)[-1:])
    )
    return findings.combine(
        _about(key, name, fields.phase_of_part(subject, part))
        for key, name, part in islice(parts, findings.MOST_READ)
    )


def _parts(subject: Subject) -> Iterator[tuple[str, str, Json]]:
    """Yield the maps in a status, each with its field, and with its name if that field holds several."""
    whole = subject.at("status")
    if isinstance(whole, dict):
        for key, value in islice(whole.items(), findings.MOST_READ):
            if not isinstance(value, dict | list) or not _NOT_PARTS.isdisjoint(vocabulary.split(text(key))):
                continue
            if isinstance(value, dict) and "conditions" in value:
                yield text(key), "", value
                continue
            for index, part in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(part, dict):
                    yield text(key), text(part.get("name")) or str(index), part


def _about(key: str, name: str, found: Finding | None) -> Finding | None:
    if found is None or found.state == "Current":
        return found
    # One part that has stalled does not show that the whole never recovers.
    return findings.within(
        words.line(f"{key}[{name}]" if name else key, 80), found._replace(state="InProgress")
    )
