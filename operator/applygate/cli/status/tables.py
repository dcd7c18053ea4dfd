"""A standing as a headline and a table. Pure."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from applygate.cli import terminal
from applygate.cli.terminal import Line, Part, Style
from applygate.model import conditions
from applygate.model.objects import Json, dig

_STYLES: dict[str, Style] = {
    **dict.fromkeys(("Applied", "Current", "Met"), "green"),
    **dict.fromkeys(("Failed", "NotFound"), "red"),
    "-": "dim",
}
_NARROWEST_MESSAGE = 40


class Row(NamedTuple):
    key: object
    names: dict[str, str]  # by column
    states: dict[str, Part]
    message: str


def headline(standing: Json, brief: bool = False) -> Line:
    subject = f"{standing['kind']} {standing['namespace']}/{standing['name']} is "
    reason = "" if standing["reason"] in ("Succeeded", "Open") else f" ({standing['reason']})"
    state: Part = ("Stalled", "red") if standing["stalled"] else ("not Ready", "yellow")
    message = "" if brief else f": {terminal.one_line(standing['message'])}"
    return [(subject, ""), ("Ready", "green") if standing["ready"] else state, (reason + message, "")]


def explains(found: list[Row], standing: Json) -> bool:
    """Whether the headline's message would only repeat a row's."""
    message = terminal.one_line(standing["message"])
    repeated = any(row.message and message.endswith(row.message) for row in found)
    return repeated and standing["reason"] != "TimedOut"


def page(standing: Json, width: int | None) -> Iterator[Line]:
    found = rows(standing)
    yield headline(standing, brief=explains(found, standing))
    if drift := conditions.find(standing, "Drifted"):
        yield [("Drifted", "yellow"), (f": {terminal.one_line(drift['message'])}", "")]
    if release := dig(standing, "history", 0, "revision"):
        last = standing.get("revision") or release
        yield [(f"Revision {release}" + ("" if last == release else f"; the last Ready one is {last}"), "")]
    if found:
        yield []
        yield from table(found, width)


def rows(standing: Json) -> list[Row]:
    if "checks" in standing:
        spread = any("namespace" in each["target"] for each in standing["checks"])
        return [_check(each, spread) for each in standing["checks"]]
    details = standing["objects"]
    spread = any(each.get("namespace") not in (None, standing["namespace"]) for each in details)
    waves = len({each["wave"] for each in details}) > 1
    return [_object(each, spread, waves) for each in details]


def table(found: list[Row], width: int | None) -> Iterator[Line]:
    if not found:
        return
    titles: list[Part] = [(title, "bold") for title in (*found[0].names, *found[0].states)]
    cells = [[*_plain(row), *row.states.values()] for row in found]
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


def _plain(row: Row) -> list[Part]:
    return [(terminal.clean(text), "") for text in row.names.values()]


def _state(state: str, reason: str | None = None) -> Part:
    return f"{state} ({reason})" if reason else state, _STYLES.get(state, "yellow")


def _object(detail: Json, spread: bool, waves: bool) -> Row:
    names = {"NAMESPACE": detail.get("namespace", "-")} if spread else {}
    names["OBJECT"] = f"{detail['kind']}/{detail['name']}"
    names |= {"WAVE": detail["wave"]} if waves else {}
    apply = detail["apply"]
    reason = apply.get("reason") if apply["state"] == "Failed" else None
    states = {
        "APPLY": _state("Pruning" if "prune" in detail else apply["state"], reason),
        "HEALTH": _state(dig(detail, "health", "state") or "-"),
    }
    # Until it is applied, its health is that of the last release's object, and explains nothing of this one.
    ailment = dig(detail, "health", "message") if apply["state"] == "Applied" else None
    message = detail.get("prune") or apply.get("message") or ailment or ""
    key = tuple(detail.get(field) for field in ("apiVersion", "kind", "namespace", "name"))
    return Row(key, names, states, terminal.one_line(message))


def _check(check: Json, spread: bool) -> Row:
    target = check["target"]
    names = {"NAMESPACE": target.get("namespace", "-")} if spread else {}
    names |= {"OBJECT": f"{target['kind']}/{target.get('name', '*')}", "FOR": terminal.one_line(check["for"])}
    state = _state(check["state"], check.get("reason") if check["state"] != "Met" else None)
    message = check.get("message", "")
    if "name" in target:  # the row names it already
        message = re.sub(rf"^{target['kind']} (\S+/)?{re.escape(target['name'])}: (met: )?", "", message)
    return Row(check["index"], names, {"STATE": state}, terminal.one_line(message))
