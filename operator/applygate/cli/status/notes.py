"""The lines between the headline of `status` and its table. Pure."""

from collections.abc import Iterator

from applygate.cli import terminal
from applygate.cli.terminal import Line
from applygate.model import conditions, text
from applygate.model.objects import Json, dig
from applygate.plan.releases import History

_MOST_CAUSES = 5


def lines(summary: Json) -> Iterator[Line]:
    """Yield what there is to say of root causes, drift, the revision, a rollback and unjudged objects."""
    found = summary.get("rootCauses") or []
    for cause in found[:_MOST_CAUSES]:
        yield [("Root cause", "red"), (f": {terminal.one_line(_cause(cause))}", "")]
    if len(found) > _MOST_CAUSES:
        yield [(f"and {text.count(len(found) - _MOST_CAUSES, 'more root cause')}", "")]
    if drift := conditions.find(summary, "Drifted"):
        yield [("Drifted", "yellow"), (f": {terminal.one_line(drift['message'])}", "")]
    if rollback := summary.get("rollback"):
        yield _rollback(summary, rollback)
    elif release := dig(summary, "history", 0, "revision"):
        last = summary.get("revision") or release
        yield [(f"Revision {release}" + ("" if last == release else f"; the last Ready one is {last}"), "")]
    if unjudged := dig(summary, "summary", "unjudged"):
        words = f": {text.count(unjudged, 'object')}, Current only because no rule finds a sign of health"
        yield [("Not judged", "yellow"), (words, "")]


def _cause(cause: Json) -> str:
    if "cycle" in cause:
        return str(cause["message"])
    state = "Stalled" if cause["state"] == "Stalled" else "not Ready"
    how = f" is {state} ({cause['reason']})" if "reason" in cause else ""
    return f"{cause['kind']} {cause['namespace']}/{cause['name']}{how}: {cause['message']}"


def _rollback(summary: Json, rollback: Json) -> Line:
    number = summary["rolledBackTo"]
    target = History.of(summary).title(number)
    by = "by onFailure" if rollback.get("automatic") else "on request"
    words = f" to {target}, {by}: {rollback['state']}: {terminal.one_line(rollback['message'])}"
    return [("Rollback", "yellow"), (words, "")]
