"""What `apply --set` stores about its objects, and the report that `apply` and `status --set` show."""

import dataclasses
from collections.abc import Mapping, Sequence

from applygate.actions.outcomes import Waiting
from applygate.claims import inventory_secret
from applygate.cli import options, terminal
from applygate.cli.apply import connection
from applygate.cli.output import page, report
from applygate.engine import prediction
from applygate.engine.contract import Facts, Progress
from applygate.model import conditions, inventory, manifestset, names
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import present
from applygate.plan import changes, steps
from applygate.plan.releases import History
from applygate.sets import details
from applygate.sets.conditions import conditions_of

_REMOVALS = {
    Reason.PRUNED: "it is deleted",
    Reason.RELEASED: "it is kept, and no longer belongs to this set",
    Reason.ORPHANED: "it is left as it is: it is suspended, or you may not change it",
}


def status(progress: Progress, plan: steps.Plan, history: History, installed: bool | None) -> Json:
    """Return the status to store after a step. It holds no health, so that only applies cause a write."""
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


def _unpruned(stored: Json, entries: Sequence[Entry]) -> dict[ObjectId, Waiting]:
    """Return why the last run left objects unpruned, for the objects that do not hold up Ready."""
    unpruned = stored.get("unpruned") or {}
    return {entries[int(at)].id: Waiting(message, settled=True) for at, message in unpruned.items()}


def _rules(step: steps.Step) -> Json:
    """Return a step's settings for judging health, where they differ from the defaults."""
    rules = {
        "skipHealth": step.skip_health,
        "mustSucceed": step.must_succeed,
        "ifAbsent": step.if_absent,
        "check": step.check and step.check.model_dump(by_alias=True, exclude_none=True),
    }
    return {name: value for name, value in rules.items() if value}


def outlines(stored: Json, entries: Sequence[Entry]) -> dict[ObjectId, steps.Step]:
    """Return a step for each planned entry, without a manifest but with its settings for judging health."""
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


def report_of(
    key: names.Key,
    facts: Facts,
    history: History,
    removed: Mapping[ObjectId, tuple[Entry, Reason]],
    actions: Mapping[str, changes.Action] | None = None,
) -> report.Report:
    """Report on a command's objects, followed by the objects that the command has `removed`.

    `actions` has what a run has done so far, by `Change.subject`. It is None if the command applies nothing.
    """

    def detail_of(entry: Entry) -> Json:
        detail = details.detail_of(facts, entry)
        if actions is not None and entry.state == "Applied" and not entry.leaving:
            detail["action"] = actions.get(str(entry.id), "unchanged")
        return detail

    rendered = conditions.render(conditions_of(facts), (), generation=0, now=0)
    fields = {
        "title": key.heading,
        "namespace": key.namespace,
        "name": key.name or None,
        "conditions": [{field: each[field] for field in conditions.Condition._fields} for each in rendered],
        "summary": details.counts(facts),
        "history": history.to_json() if key.name else None,
    }
    stalled = conditions.holds(fields, "Stalled")
    deciding = conditions.find(fields, "Stalled" if stalled else "Ready")
    found = report.worst_first((each, detail_of(each)) for each in facts.entries.values())
    for id_, (entry, reason) in removed.items():
        if id_ not in facts.entries:
            detail = entry.identity | {"apply": {"state": reason.value, "message": _REMOVALS[reason]}}
            if reason == Reason.PRUNED:
                detail["action"] = "pruned"
            found.append(report.ObjectReport(detail, inventory.wave_name(entry.order.phase_and_wave)))
    return report.Report(
        title=key.heading,
        short_title=key.heading,
        namespace=key.namespace,
        ready=conditions.holds(fields, "Ready"),
        stalled=stalled,
        reason=deciding["reason"],
        message=deciding["message"],
        objects=found,
        fields=present(fields),
    )


async def show(where: options.Where, name: str, as_json: bool, full: bool) -> None:
    """Print the stored state of a set, with the current health of its objects. This is `status --set`."""
    async with connection.connect(where, name) as session:
        secret = await session.read_secret()
        stored_status, stored = connection.record_in(secret)
        if secret is None or not stored_status:
            raise session.no_such_set()
        history = History.of(stored_status)
        planned = outlines(stored_status, stored.entries)
        async with session.environment(entry.id for entry in stored.entries) as environment:
            facts = await prediction.observe(environment, session.key, stored, planned, history.has_succeeded)
    if lock := inventory_secret.lock_on(secret):
        terminal.complain("warning", f"a run is at work on this set, or was killed: {lock.holder}")
    facts = dataclasses.replace(facts, waits=_unpruned(stored_status, stored.entries))
    page.show(report_of(session.key, facts, history, {}), as_json, full)
