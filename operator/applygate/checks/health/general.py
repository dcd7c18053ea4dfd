"""Assess a kind that has no rule of its own, by the conventions that most controllers follow."""

from collections.abc import Iterator
from itertools import islice

from applygate.checks import words
from applygate.checks.health import conditions, counts, fields, findings, vocabulary
from applygate.checks.health.findings import HealthFinding, HealthStep, Subject, because, is_true, text
from applygate.checks.health.vocabulary import wordset
from applygate.model.objects import Json

# Words of status fields that do not hold the object's components.
_NOT_COMPONENTS = wordset("conditions deprecated history last old previous")
# Only under these names is a list certainly of current components, and not of past runs or backups.
_COMPONENT_LISTS = wordset("components members status statuses")


def judge(subject: Subject) -> tuple[str, HealthFinding] | None:
    """Return the name of the general rule that decides and its finding, or None if there is no signal.

    Any sign of trouble outweighs every good sign. Signals that may describe only one component are read only
    if nothing describes the whole object.
    """
    results = [
        ("conditions", conditions.judge(subject)),
        ("phase", phase := fields.phase(subject)),
        ("phase", fields.named_phases(subject)),
        ("flags", flags := fields.flags(subject)),
    ]
    one_off = fields.runs_to_an_end(subject)
    # The Pods of a job are gone once it has ended, so its counts say nothing.
    weaker: list[tuple[str, HealthStep]] = [] if one_off else [("replicas", counts.judge)]
    if "ready" not in subject.conditions:
        weaker.append(("nested conditions", nested_conditions))
    if not (conditions.has_summary(subject) or flags):
        weaker.append(("errors", fields.errors))
        if phase:
            weaker.append(("phase", fields.lesser_health))
        else:
            weaker += [("phase", fields.lesser_phases), ("nested phases", _nested_phases)]
        if not one_off:
            weaker.append(("nested replicas", _nested_counts))
        elif not phase:
            weaker.append(("not finished", _unfinished))
    results += [(name, check(subject)) for name, check in weaker]
    found = findings.combine(finding for _, finding in results)
    if found is None:
        return None
    return next(name for name, each in results if each and each.state == found.state), found


def check(subject: Subject) -> HealthFinding | None:
    """Apply the general rules as one step of a kind's own rule."""
    judged = judge(subject)
    return judged[1] if judged else None


def _unfinished(subject: Subject) -> HealthFinding | None:
    """Wait for a kind that runs to completion, while its conditions or fields say only that it has begun."""
    true = [entry for entry in subject.conditions.values() if is_true(entry)]
    if any(vocabulary.is_finished(entry["type"]) for entry in true):
        return None
    begun = [entry for entry in true if entry["type"].casefold() in ("running", "started", "created")]
    return findings.within("not finished", because(begun[-1])) if begun else fields.unfinished(subject)


def nested_conditions(subject: Subject) -> HealthFinding | None:
    """Assess the conditions of each component in the status, such as `parents[].conditions`."""
    parts = ((key, name, part) for key, name, part in _components(subject) if "conditions" in part)
    return findings.combine(
        _for_component(key, name, conditions.judge(Subject(subject.body, findings.read_conditions(part))))
        for key, name, part in islice(parts, findings.MAX_ITEMS)
    )


def _nested_phases(subject: Subject) -> HealthFinding | None:
    """Assess the phase of each component in the status, such as `statuses.*.state`."""
    parts = (
        (key, name, part)
        for key, name, part in _components(subject)
        if name and not _COMPONENT_LISTS.isdisjoint(vocabulary.split(key)[-1:])
    )
    return findings.combine(
        _for_component(key, name, fields.phase_of_part(subject, part))
        for key, name, part in islice(parts, findings.MAX_ITEMS)
    )


def _nested_counts(subject: Subject) -> HealthFinding | None:
    """Assess the counts of each component in the status, such as `agent.ready` against `agent.desired`."""
    return findings.combine(
        _for_component(key, name, counts.judge_part(subject, part))
        for key, name, part in islice(_components(subject), findings.MAX_ITEMS)
    )


def _components(subject: Subject) -> Iterator[tuple[str, str, Json]]:
    """Yield each map in a status as its field, its name if that field holds several maps, and the map."""
    whole = subject.at("status")
    if isinstance(whole, dict):
        for key, value in islice(whole.items(), findings.MAX_ITEMS):
            if not isinstance(value, dict | list) or not _NOT_COMPONENTS.isdisjoint(
                vocabulary.split(text(key))
            ):
                continue
            if isinstance(value, dict):
                yield text(key), "", value
                if "conditions" in value:
                    continue
            for index, part in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(part, dict):
                    yield text(key), text(part.get("name")) or str(index), part


def _for_component(key: str, name: str, found: HealthFinding | None) -> HealthFinding | None:
    if found is None or found.state == "Current":
        return found
    # One stalled component does not show that the object will never recover, so this is not Failed.
    return findings.within(
        words.line(f"{key}[{name}]" if name else key, 80), found._replace(state="InProgress")
    )
