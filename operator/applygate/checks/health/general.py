"""Judges a kind that has no rule of its own, by the conventions that most controllers follow."""

from applygate.checks.health import conditions, fields, findings, parts
from applygate.checks.health.findings import Check, Finding, Subject, because, is_true


def judge(subject: Subject) -> tuple[str, Finding] | None:
    """Return the name of the general rule that decides, and its finding. None means that there is no signal.

    Any objection outweighs every good sign. Signals that may be about only a part of the object are
    read only while nothing speaks for the whole.
    """
    asked = [
        ("conditions", conditions.judge(subject)),
        ("conditions", _unfinished(subject)),
        ("phase", phase := fields.phase(subject)),
        ("flags", flags := fields.flags(subject)),
        ("replicas", fields.replicas(subject)),
    ]
    lesser: list[tuple[str, Check]] = []
    if "ready" not in subject.conditions:
        lesser.append(("nested conditions", parts.by_conditions))
    if not (conditions.has_summary(subject) or flags):
        lesser.append(("errors", fields.errors))
        if phase:
            lesser.append(("phase", fields.lesser_health))
        else:
            lesser += [("phase", fields.lesser_phases), ("nested phases", parts.by_phases)]
    asked += [(name, check(subject)) for name, check in lesser]
    found = findings.combine(finding for _, finding in asked)
    if found is None:
        return None
    return next(name for name, each in asked if each and each.state == found.state), found


def check(subject: Subject) -> Finding | None:
    """Apply the general rules as one check of a kind's own rule."""
    judged = judge(subject)
    return judged[1] if judged else None


def _unfinished(subject: Subject) -> Finding | None:
    """Wait for a kind that runs to an end, while its conditions say only that it has begun."""
    if conditions.has_summary(subject) or not fields.runs_to_an_end(subject):
        return None
    for name in ("running", "started", "created"):
        if is_true(entry := subject.conditions.get(name, {})):
            return findings.within("not finished", because(entry))
    return None
