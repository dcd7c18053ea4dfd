"""Until a release has succeeded, health counts only for the content that it applied. Pure.

After `kubectl rollout undo`, a Deployment is healthy with the last release's Pods. That must neither start
the next wave, nor make this release a success.
"""

from collections.abc import Mapping

from applygate.actions.outcomes import Inspected
from applygate.checks.health import Health
from applygate.engine import drift
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.observe.cache import Summary
from applygate.observe.observer import Observer
from applygate.plan import steps

_UNCOMPARED = Health("InProgress", "it has changed, and is being compared with its manifest")
_WAY_OUT = "Its health does not count until it is as applied, or the change is in drift.ignore"
# What a controller says of the content. That an object is gone or going holds whatever it contained.
_VERDICTS = ("Current", "InProgress", "Failed")


def withheld(
    planned: Mapping[ObjectId, steps.Step],
    entries: Mapping[ObjectId, Entry],
    observer: Observer,
    inspected: Mapping[ObjectId, Inspected],
    owner: str,
) -> dict[ObjectId, Health]:
    """The health to use instead, for each applied object whose own may be that of other content."""
    found = {}
    for id_, health in observer.health.items():
        entry = entries[id_]
        step = planned.get(id_)
        cached = observer.objects.get(id_)
        if (
            step is None
            or entry.state != "Applied"
            or step.if_absent
            or entry.foreign
            or id_ in observer.over
        ):
            continue
        if health.state not in _VERDICTS or (cached is None and not observer.objects.is_watched(id_)):
            continue
        instead = _unless_as_applied(entry, step, cached, inspected.get(id_), owner)
        if instead is None and cached and not cached.had_this_content_at(observer.version_judged(id_)):
            instead = _UNCOMPARED
        if instead and not (instead is _UNCOMPARED and health.state == "InProgress"):
            found[id_] = instead
    return found


def _unless_as_applied(
    entry: Entry, step: steps.Step, cached: Summary | None, inspected: Inspected | None, owner: str
) -> Health | None:
    """Why an object's health does not count, or None if it holds what was applied."""
    added = cached is not None and drift.has_new_additions(entry, cached)
    if not added and not drift.is_suspect(entry, step, cached, owner):
        return None
    if inspected is None or not drift.is_current(inspected, entry, cached):
        return _UNCOMPARED
    changes = ", ".join(filter(None, (inspected.other_content, inspected.additions if added else None)))
    return Health("InProgress", f"{changes}. {_WAY_OUT}") if changes else None
