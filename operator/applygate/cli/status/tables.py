"""Lays out the summary of a set or a gate as a headline and a table. Pure."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

from applygate.cli import terminal
from applygate.cli.status import folding, notes
from applygate.cli.terminal import Line, Part, Style
from applygate.model import conditions
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.model.text import with_retry_error

_STYLES: dict[str, Style] = {
    **dict.fromkeys(("Applied", "Current", "Met", "Pruned", "Released"), "green"),
    **dict.fromkeys(("Failed", "NotFound"), "red"),
    "-": "dim",
}
_NARROWEST_MESSAGE = 40


class Row(NamedTuple):
    """One object of a set, or one check of a gate, as the cells of a table."""

    key: object  # identifies the row from one summary to the next
    names: dict[str, str]  # the cells that say which it is, by column
    states: dict[str, Part]  # the coloured cells that say how it is doing, by column
    message: str
    fold: str = ""  # what a long table counts it as, in place of showing it


def headline(summary: Json, brief: bool = False) -> Line:
    """Say in one line whether the resource is Ready, and why. `brief` leaves the message out."""
    subject = (summary.get("title") or f"{summary['kind']} {summary['namespace']}/{summary['name']}") + " is "
    reason = "" if summary["reason"] in (Reason.SUCCEEDED, Reason.OPEN) else f" ({summary['reason']})"
    state: Part = ("Stalled", "red") if summary["stalled"] else ("not Ready", "yellow")
    message = "" if brief else f": {terminal.one_line(summary['message'])}"
    return [(subject, ""), ("Ready", "green") if summary["ready"] else state, (reason + message, "")]


def explains(found: list[Row], summary: Json) -> bool:
    """Whether the headline's message would only repeat what these rows say."""
    if not found:
        return False
    return _checks_explain(summary) if "checks" in summary else _objects_explain(summary)


def _checks_explain(summary: Json) -> bool:
    """Whether a gate's message is that of one check: its only one, or the only one that is unmet."""
    if summary["reason"] == Reason.OPEN:
        return len(summary["checks"]) == 1
    unmet = [each.get("reason") for each in summary["checks"] if each["state"] != "Met"]
    return unmet == [summary["reason"]]


def _objects_explain(summary: Json) -> bool:
    """Whether a set's reason is one whose message is made from those of its objects, and they have some."""
    details = summary["objects"]
    if summary["reason"] == Reason.APPLY_FAILED:
        # Ready says more than Applied when something else is in the way too, and no row shows that.
        if summary["message"] != conditions.find(summary, "Applied").get("message"):
            return False
        causes = [each for each in details if each["apply"]["state"] == "Failed"]
    elif summary["reason"] in (Reason.UNHEALTHY, Reason.PROGRESSING, Reason.DELETING):
        unfinished = [each for each in details if "prune" not in each and not _is_done(each)]
        causes = unfinished or [each for each in details if "prune" in each]
    else:
        return False
    return any(map(_object_message, causes))


def _is_done(detail: Json) -> bool:
    return bool(detail["apply"]["state"] == "Applied" and dig(detail, "health", "state") == "Current")


def page(summary: Json, width: int | None, full: bool = False) -> Iterator[Line]:
    """Yield all that `status` prints: the headline, the notes beneath it, and the table."""
    found = rows(summary)
    yield headline(summary, brief=explains(found, summary))
    yield from notes.lines(summary)
    if found:
        yield []
        yield from folded_table(found, width, full)


def folded_table(found: list[Row], width: int | None, full: bool) -> Iterator[Line]:
    """Yield the table. Unless `full`, a long one only counts the rows that need no attention."""
    counts = [] if full else folded_counts(found)
    yield from table([row for row in found if not (counts and row.fold)], width)
    if counts:
        yield folding.note(counts)


def folded_counts(found: list[Row]) -> list[str]:
    """How many rows of each sort are folded. A short table folds none."""
    folds = collections.Counter(row.fold for row in found if row.fold and len(found) > folding.LONG)
    return [f"{number} {words}" for words, number in sorted(folds.items())]


def rows(summary: Json) -> list[Row]:
    """Make a row for each check or object. Namespaces and waves get a column only where they differ."""
    if "checks" in summary:
        with_namespace = any("namespace" in each["target"] for each in summary["checks"])
        return [_check_row(each, with_namespace) for each in summary["checks"]]
    details = summary["objects"]
    with_namespace = any(each.get("namespace") not in (None, summary["namespace"]) for each in details)
    with_wave = len({each["wave"] for each in details}) > 1
    return [_object_row(each, with_namespace, with_wave) for each in details]


def table(found: list[Row], width: int | None) -> Iterator[Line]:
    """Yield the rows in aligned columns, with messages wrapped to `width`, or whole if that is None."""
    if not found:
        return
    titles: list[Part] = [(title, "bold") for title in (*found[0].names, *found[0].states)]
    cells = [[*_name_cells(row), *row.states.values()] for row in found]
    sizes = [max(len(line[at][0]) for line in (titles, *cells)) + 2 for at in range(len(titles))]
    room = None if width is None else width - sum(sizes)
    longest = max(len(row.message) for row in found)
    beside = room is None or room >= min(longest, _NARROWEST_MESSAGE)  # or else below its row

    def padded(line: list[Part]) -> list[Part]:
        return [(text.ljust(size), style) for (text, style), size in zip(line, sizes, strict=True)]

    yield [*padded(titles), ("MESSAGE" if longest and beside else "", "bold")]
    for row, line in zip(found, cells, strict=True):
        if beside:
            first, *rest = terminal.wrap(row.message, room) or [""]
            yield [*padded(line), (first, "")]
            yield from terminal.lines(rest, indent=sum(sizes))
        else:
            yield padded(line)
            yield from terminal.lines(terminal.wrap(row.message, width and width - 4), indent=4)


def _name_cells(row: Row) -> list[Part]:
    return [(terminal.clean(text), "") for text in row.names.values()]


def state_cell(state: str, reason: str | None = None) -> Part:
    """The coloured cell of a state, with its reason if there is one."""
    return f"{state} ({reason})" if reason else state, _STYLES.get(state, "yellow")


def _object_row(detail: Json, with_namespace: bool, with_wave: bool) -> Row:
    names = {"NAMESPACE": detail.get("namespace", "-")} if with_namespace else {}
    names["OBJECT"] = f"{detail['kind']}/{detail['name']}"
    names |= {"WAVE": detail["wave"]} if with_wave else {}
    apply = detail["apply"]
    reason = apply.get("reason") if apply["state"] == "Failed" else None
    states = {
        "APPLY": state_cell("Pruning" if "prune" in detail else apply["state"], reason),
        "HEALTH": state_cell(dig(detail, "health", "state") or "-"),
    }
    key = tuple(detail.get(field) for field in ("apiVersion", "kind", "namespace", "name"))
    return Row(key, names, states, terminal.one_line(_object_message(detail)), folding.of_object(detail))


def _object_message(detail: Json) -> str:
    """Choose what to say of an object: what its pruning waits for, what its apply said, or its health."""
    apply = detail["apply"]
    applied = apply.get("message")
    if retry_error := apply.get("retryError"):
        applied = with_retry_error(applied or apply.get("reason", ""), retry_error)
    # Until it is applied, its health is that of the last release's object, and explains nothing of this one.
    health = dig(detail, "health", "message") if apply["state"] == "Applied" else None
    return detail.get("prune") or applied or health or ""


def _check_row(check: Json, with_namespace: bool) -> Row:
    target = check["target"]
    names = {"NAMESPACE": target.get("namespace", "-")} if with_namespace else {}
    names |= {"OBJECT": f"{target['kind']}/{target.get('name', '*')}", "FOR": terminal.one_line(check["for"])}
    state = state_cell(check["state"], check.get("reason") if check["state"] != "Met" else None)
    # The other cells say all there is of a met check on one object. Only health can come with a caveat.
    obvious = check["state"] == "Met" and "name" in target and check["for"].strip().lower() != "healthy"
    message = "" if obvious else check.get("message", "")
    fold = "met" if check["state"] == "Met" else ""
    return Row(check["index"], names, {"STATE": state}, terminal.one_line(message), fold)
