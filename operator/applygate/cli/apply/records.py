"""What a run stores for the next one and for `status --set`, and how the latter reads it back. Pure."""

from collections.abc import Sequence

from applygate.actions.outcomes import Waiting
from applygate.engine.contract import Progress
from applygate.model import manifestset
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.results import present
from applygate.plan import steps
from applygate.plan.releases import History
from applygate.sets import details


def status(progress: Progress, plan: steps.Plan, history: History, installed: bool | None) -> Json:
    """What to store after a step. It holds no health, so it changes only when an apply has said something."""
    _, described = details.describe(progress.facts)
    failures = [
        {key: value for key, value in each.items() if key != "health"}
        for each in described
        if each["apply"]["state"] == "Failed"
    ]
    rules = {
        str(at): found
        for at, id_ in enumerate(progress.facts.entries)
        if id_ in plan.steps and (found := _rules(plan.steps[id_]))
    }
    fields = {
        "inventory": progress.inventory,
        "objects": failures,
        "history": history.to_json(),
        "rules": rules,
    }
    facts = progress.facts
    unpruned = {
        str(at): facts.waits[id_].message
        for at, (id_, entry) in enumerate(facts.entries.items())
        if entry.leaving and not facts.deleting and id_ in facts.waits and facts.waits[id_].settled
    }
    return present(
        fields | {"installed": installed, "unsearched": facts.unsearched, "unpruned": unpruned or None}
    )


def waits(stored: Json, entries: Sequence[Entry]) -> dict[ObjectId, Waiting]:
    """Why the last run left objects unpruned, where that does not hold up Ready."""
    unpruned = stored.get("unpruned") or {}
    return {entries[int(at)].id: Waiting(message, settled=True) for at, message in unpruned.items()}


def _rules(step: steps.Step) -> Json:
    """What decides how a step's object is judged, where that is not the default."""
    rules = {
        "skipHealth": step.skip_health,
        "mustSucceed": step.must_succeed,
        "ifAbsent": step.if_absent,
        "check": step.check and step.check.model_dump(by_alias=True, exclude_none=True),
    }
    return {name: value for name, value in rules.items() if value}


def outlines(stored: Json, entries: Sequence[Entry]) -> dict[ObjectId, steps.Step]:
    """A step for each planned entry, with no content but enough to judge its health as the run did."""
    rules = stored.get("rules") or {}
    return {
        each.id: _outline(each, rules.get(str(at), {})) for at, each in enumerate(entries) if each.is_planned
    }


def _outline(entry: Entry, rules: Json) -> steps.Step:
    return steps.Step(
        id=entry.id,
        api_version=entry.api_version,
        raw=b"{}",
        content_hash=entry.content_hash,
        order=entry.order,
        needs=(),
        secret=False,
        keep=entry.keep,
        rerun=False,
        on_immutable="Fail",
        check=manifestset.HealthCheck.model_validate(rules["check"]) if "check" in rules else None,
        ignore=(),
        string_keys=(),
        skip_health=bool(rules.get("skipHealth")),
        must_succeed=bool(rules.get("mustSucceed")),
        if_absent=bool(rules.get("ifAbsent")),
    )
