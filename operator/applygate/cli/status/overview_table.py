"""Lays out the overview of all sets and gates. Pure."""

from collections.abc import Iterator

from applygate.cli import subjects, terminal
from applygate.cli.status import folding, tables
from applygate.cli.terminal import Line, Style
from applygate.model import text
from applygate.model.objects import Json
from applygate.model.reasons import Reason

_FEW_WAITING = 3
_STYLES: dict[str, Style] = {"Ready": "green", "Stalled": "red", "Missing": "red"}


def page(overview: Json, namespace: str | None, width: int | None, full: bool = False) -> Iterator[Line]:
    """Yield the counts and the table. `namespace` is the one that was listed, or None for all."""
    roots = overview["rootCauses"]
    ready = overview["ready"]
    waiting = [(each["kind"], each["namespace"], each["name"]) for root in roots for each in root["waiting"]]
    folds = not full and len(roots) + len(waiting) + len(ready) > folding.LONG
    entries: list[tuple[Json, str, str]] = []  # each with its indent and message
    for root in roots:
        entries.append((root, "", root["message"]))
        cut = folds and len(root["waiting"]) > _FEW_WAITING + 1
        shown = root["waiting"][:_FEW_WAITING] if cut else root["waiting"]
        # Where the root cannot speak for itself, the operator's word on it is the best there is.
        unread = root["state"] == "Unreadable"
        entries += ((each, "  ", each["message"] if unread else _waits_for(each)) for each in shown)
        if cut:
            entries.append(({"more": len(root["waiting"]) - len(shown)}, "  ", ""))
    quiet = [each for each in ready if "missing" not in each]
    entries += ((each, "", _missing(each)) for each in ready if "missing" in each)
    entries += () if folds else ((each, "", "") for each in quiet)

    counts = [text.count(len(roots), "root cause"), f"{len(set(waiting))} waiting"] if roots else []
    yield [(", ".join([*counts, f"{len(ready)} Ready"]), "bold")]
    if entries:
        spread = namespace is None or any(
            each.get("namespace", namespace) != namespace for each, *_ in entries
        )
        yield []
        yield from tables.table([_row(*each, with_namespace=spread) for each in entries], width)
    if folds and (quiet or any("more" in each for each, *_ in entries)):
        yield folding.note([f"{len(quiet)} Ready"] if quiet else [])


def _row(entry: Json, indent: str, message: str, with_namespace: bool) -> tables.Row:
    is_fold = "more" in entry
    names = {"NAMESPACE": entry.get("namespace", "")} if with_namespace else {}
    names["NAME"] = indent + (f"and {entry['more']} more" if is_fold else _name(entry, entry["namespace"]))
    names["REVISION"] = "" if is_fold else entry.get("revision", "-")
    state = entry.get("state", "")
    reason = entry.get("reason")
    if indent and state == "NotReady":
        state = "Waiting"
        reason = None if reason == Reason.DEPENDENCY_NOT_READY else reason
    cell = f"{state} ({reason})" if reason else state, _STYLES.get(state, "yellow")
    return tables.Row(None, names, {"STATE": cell}, terminal.one_line(message))


def _waits_for(entry: Json) -> str:
    return "waits for " + text.some([_name(each, entry["namespace"]) for each in entry["waitsFor"]], 3, ", ")


def _missing(entry: Json) -> str:
    gone = text.some([_name(each, entry["namespace"]) for each in entry["missing"]], 3, ", ")
    return f"its next release will wait for what does not exist: {gone}"


def _name(entry: Json, namespace: str) -> str:
    """A resource as the commands take it, with its namespace if that is another."""
    elsewhere = "" if entry["namespace"] == namespace else f" in {entry['namespace']}"
    return f"{subjects.SHORT[entry['kind']]}/{entry['name']}{elsewhere}"
