"""The engine's facts in the shape of `status -o json`, which the tables are drawn from. Pure."""

from collections.abc import Mapping

from applygate.cli.apply import planning
from applygate.cli.status import summary
from applygate.engine.contract import Facts
from applygate.model import conditions, inventory, names
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import present
from applygate.plan.releases import History
from applygate.sets import details
from applygate.sets.conditions import conditions_of

Removed = Mapping[ObjectId, tuple[Entry, Reason]]
_FATES = {
    Reason.PRUNED: "it is deleted",
    Reason.RELEASED: "it is kept, and no longer belongs to this set",
    Reason.ORPHANED: "it is left as it is: it is suspended, or you may not change it",
}


def summarize(key: names.Key, facts: Facts, history: History, removed: Removed) -> Json:
    """Where a command's objects stand, with a row for every one of them, worst first."""
    rendered = conditions.render(conditions_of(facts), (), generation=0, now=0)
    status = {
        "conditions": [{field: each[field] for field in conditions.Condition._fields} for each in rendered]
    }
    stalled = conditions.holds(status, "Stalled")
    deciding = conditions.find(status, "Stalled" if stalled else "Ready")
    entries = sorted(facts.entries.values(), key=lambda each: each.order)
    rows = summary.worst_first([details.detail_of(facts, each) | _wave(each) for each in entries])
    rows += (_removed(*each) for id_, each in removed.items() if id_ not in facts.entries)
    return present(
        {
            "title": planning.title(key),
            "namespace": key.namespace,
            "name": key.name or None,
            "ready": conditions.holds(status, "Ready"),
            "stalled": stalled,
            "reason": deciding["reason"],
            "message": deciding["message"],
            "conditions": status["conditions"],
            "summary": details.counts(facts),
            "history": history.to_json() if key.name else None,
            "objects": rows,
        }
    )


def _wave(entry: Entry) -> Json:
    return {"wave": inventory.wave_name(entry.order.phase_and_wave)}


def _removed(entry: Entry, fate: Reason) -> Json:
    return details.identity(entry) | {"apply": {"state": fate.value, "message": _FATES[fate]}} | _wave(entry)
