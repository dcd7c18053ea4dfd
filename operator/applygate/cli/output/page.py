"""Formats a Report for people: a headline, some notes, and a table."""

from collections.abc import Iterator

from applygate.cli import terminal
from applygate.cli.output import table
from applygate.cli.output.report import ObjectReport, Report
from applygate.cli.terminal import Line, Part
from applygate.model import conditions, text
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.plan.releases import History

_MOST_CAUSES = 5


def show(report: Report, as_json: bool, full: bool) -> None:
    """Print a report, as a page or as JSON."""
    if as_json:
        terminal.emit_json(report.to_json())
    else:
        terminal.show(lines(report, terminal.width(), full))


def lines(report: Report, width: int | None, full: bool) -> Iterator[Line]:
    """Yield the whole page."""
    above = headline(report, with_message=not rows_explain(report)), *_notes(report.fields)
    yield from terminal.fitted(above, width)
    if found := rows(report):
        yield []
        yield from table.folded_lines(found, width, full)


def headline(report: Report, with_message: bool = True) -> Line:
    """Say in one line whether the resource is Ready, and why."""
    state: Part = ("Stalled", "red") if report.stalled else ("not Ready", "yellow")
    if report.ready:
        state = ("Ready", "green")
    reason = "" if report.reason in (Reason.SUCCEEDED, Reason.OPEN) else f" ({report.reason})"
    message = f": {terminal.one_line(report.message)}" if with_message else ""
    return [(f"{report.title} is ", ""), state, (reason + message, "")]


def rows_explain(report: Report) -> bool:
    """Return whether the report's message would only repeat what its rows say."""
    if report.checks is not None:
        if report.reason == Reason.OPEN:
            return len(report.checks) == 1
        return [each.get("reason") for each in report.checks if each["state"] != "Met"] == [report.reason]
    if report.reason == Reason.APPLY_FAILED:
        # If something else is in the way too, Ready says more than Applied, and no row shows that.
        if report.message != conditions.find(report.fields, "Applied").get("message"):
            return False
        return any(each.message for each in report.objects if each.state == "Failed")
    if report.reason in (Reason.UNHEALTHY, Reason.PROGRESSING, Reason.DELETING):
        leaving = [each for each in report.objects if each.is_leaving]
        staying = (each for each in report.objects if not each.is_leaving)
        unfinished = [each for each in staying if each.state != "Applied" or each.health != "Current"]
        return any(each.message for each in unfinished or leaving)
    return False


def rows(report: Report) -> list[table.Row]:
    """Return a row for each check or object. Namespaces and waves get a column only if they differ."""
    if report.checks is not None:
        with_namespace = any("namespace" in each["target"] for each in report.checks)
        return [_check_row(each, with_namespace) for each in report.checks]
    with_namespace = any(
        each.detail.get("namespace") not in (None, report.namespace) for each in report.objects
    )
    with_wave = len({each.wave for each in report.objects}) > 1
    return [_object_row(each, with_namespace, with_wave) for each in report.objects]


def _object_row(found: ObjectReport, with_namespace: bool, with_wave: bool) -> table.Row:
    detail = found.detail
    names = {"NAMESPACE": detail.get("namespace", "-")} if with_namespace else {}
    names["OBJECT"] = f"{detail['kind']}/{detail['name']}"
    if with_wave:
        names["WAVE"] = found.wave
    reason = detail["apply"].get("reason") if found.state == "Failed" else None
    state = found.action.capitalize() if found.action else found.state
    states = {
        "APPLY": table.state_cell("Pruning" if found.is_leaving else state, reason),
        "HEALTH": table.state_cell(found.health or "-"),
    }
    key = tuple(detail.get(field) for field in ("apiVersion", "kind", "namespace", "name"))
    return table.Row(key, names, states, terminal.one_line(found.message), _fold(found))


def _fold(found: ObjectReport) -> str:
    """Return the words under which a folded table counts an object, or "" if the object must be shown."""
    if found.is_leaving:
        return ""
    if found.state == "Skipped":
        return "waiting for an object that has failed"
    if "message" in found.detail["apply"] or found.state == "Failed":
        return ""
    if found.state == "Pending":
        return "waiting for their turn"
    if found.action in ("created", "changed"):
        return ""
    applied = found.action or "applied"
    return {"Current": f"{applied} and Current", None: f"{applied}, health unknown"}.get(found.health, "")


def _check_row(check: Json, with_namespace: bool) -> table.Row:
    target = check["target"]
    is_met = check["state"] == "Met"
    names = {"NAMESPACE": target.get("namespace", "-")} if with_namespace else {}
    names |= {"OBJECT": f"{target['kind']}/{target.get('name', '*')}", "FOR": terminal.one_line(check["for"])}
    state = table.state_cell(check["state"], None if is_met else check.get("reason"))
    # A met check on one object needs no message, except that `healthy` may say "not judged".
    is_obvious = is_met and "name" in target and check["for"].strip().lower() != "healthy"
    message = "" if is_obvious else terminal.one_line(check.get("message", ""))
    return table.Row(check["index"], names, {"STATE": state}, message, "met" if is_met else "")


def _notes(fields: Json) -> Iterator[Line]:
    """Yield the lines about root causes, drift, the revision, a rollback and objects that are not judged."""
    found = fields.get("rootCauses") or []
    for cause in found[:_MOST_CAUSES]:
        yield [("Root cause", "red"), (f": {terminal.one_line(_describe_cause(cause))}", "")]
    if len(found) > _MOST_CAUSES:
        yield [(f"and {text.count(len(found) - _MOST_CAUSES, 'more root cause')}", "")]
    if drift := conditions.find(fields, "Drifted"):
        yield [("Drifted", "yellow"), (f": {terminal.one_line(drift['message'])}", "")]
    history = History.of(fields)
    if rollback := fields.get("rollback"):
        by = "by onFailure" if rollback.get("automatic") else "on request"
        state = f"{rollback['state']}: {terminal.one_line(rollback['message'])}"
        yield [("Rollback", "yellow"), (f" to {history.title(fields['rolledBackTo'])}, {by}: {state}", "")]
    elif revision := history.latest.revision:
        last = fields.get("revision") or revision
        yield [(f"Revision {revision}" + ("" if last == revision else f"; the last Ready one is {last}"), "")]
    if unjudged := dig(fields, "summary", "unjudged"):
        words = f": {text.count(unjudged, 'object')}, Current only because no rule finds a sign of health"
        yield [("Not judged", "yellow"), (words, "")]


def _describe_cause(cause: Json) -> str:
    if "cycle" in cause:
        return str(cause["message"])
    state = "Stalled" if cause["state"] == "Stalled" else "not Ready"
    how = f" is {state} ({cause['reason']})" if "reason" in cause else ""
    return f"{cause['kind']} {cause['namespace']}/{cause['name']}{how}: {cause['message']}"
