"""What `applygate health` finds of each object, and how it prints that."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from applygate.checks import evaluate, health
from applygate.checks.health import Health, overrides
from applygate.cli import terminal
from applygate.cli.status import tables
from applygate.model import objects, text
from applygate.model.objects import Json


class Judged(NamedTuple):
    """One object, and its health."""

    body: Json
    health: Health

    def as_json(self) -> Json:
        """The object's entry in the output of `-o json`."""
        id_ = objects.identify(self.body)
        return {
            "apiVersion": self.body["apiVersion"],
            "kind": id_.kind,
            "namespace": id_.namespace,
            "name": id_.name,
            "state": self.health.state,
            "message": self.health.message,
            "rule": self.health.rule,
        }


def judge(body: Json, rules: Sequence[overrides.Rule], now: float) -> Judged:
    """Judge an object as the operator would. With no CRD at hand, a status is taken to be on its way."""
    found = health.assess(body, now, expects_status=True)
    if found.state != "Terminating" and (rule := overrides.find(rules, body)):
        context = evaluate.Context(now, expects_status=True)
        verdict = evaluate.evaluate(rule.check, rule.fail_when, body, context)
        found = overrides.as_health(verdict, rule.name)
    elif not found.judged:
        found = Health(found.state, found.message or text.NOT_JUDGED, judged=False, rule=found.rule)
    return Judged(body, found)


def table(found: Sequence[Judged]) -> Iterator[terminal.Line]:
    """A row for each object. Namespaces get a column only where they differ."""
    entries = [each.as_json() for each in found]
    with_namespace = len({each["namespace"] for each in entries} - {""}) > 1
    rows = [
        tables.Row(
            index,
            ({"NAMESPACE": each["namespace"] or "-"} if with_namespace else {})
            | {"OBJECT": f"{each['kind']}/{each['name']}"},
            {"HEALTH": tables.state_cell(each["state"]), "RULE": (each["rule"], "")},
            terminal.one_line(each["message"]),
        )
        for index, each in enumerate(entries)
    ]
    return tables.table(rows, terminal.width())
