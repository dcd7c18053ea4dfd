"""The health of a HorizontalPodAutoscaler whose target the set has not applied yet.

Such an autoscaler cannot scale. Waiting for it would keep a later wave from creating that target.
"""

from collections.abc import Mapping

from applygate.checks.health import Health
from applygate.kube.resources import AUTOSCALERS
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId, dig
from applygate.plan import steps

_AHEAD = Health("Current", "not judged: its target is not applied yet", judged=False)


def before_their_targets(
    found: Mapping[ObjectId, Health],
    entries: Mapping[ObjectId, Entry],
    planned: Mapping[ObjectId, steps.Step],
) -> dict[ObjectId, Health]:
    """Return the health that counts for the waiting autoscalers whose targets are still to be applied."""
    targets = {
        id_: dig(planned[id_].body, "spec", "scaleTargetRef")
        for id_, health in found.items()
        if health.state == "InProgress" and id_.group_kind == AUTOSCALERS.group_kind
        if id_ in planned and not planned[id_].check
    }
    if not targets:
        return {}
    unapplied = {(id_.namespace, id_.kind, id_.name) for id_ in planned if entries[id_].state != "Applied"}
    return {
        id_: _AHEAD
        for id_, target in targets.items()
        if (id_.namespace, str(dig(target, "kind")), str(dig(target, "name"))) in unapplied
    }
