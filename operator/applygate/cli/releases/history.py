"""Prints a set's releases, as a table or as JSON."""

from collections.abc import Iterator, Sequence

from applygate.cli import options, terminal
from applygate.cli.exits import Trouble
from applygate.cli.output import table
from applygate.cli.status import resource
from applygate.cli.terminal import Line, Part, Style
from applygate.model import names, text
from applygate.model.objects import Json, dig
from applygate.model.results import Request
from applygate.plan import changes
from applygate.plan.releases import History

_SHOWN = ("number", "revision", "time", "outcome", "changeCause", "message", "changes")
_OF_ROLLBACK = ("rolledBackTo", "rolledBackBy", "rollbackCause")
_STYLES: dict[str, Style] = {"Succeeded": "green", "Failed": "red", "Superseded": "dim"}


async def of_manifest_set(where: options.Where, name: str) -> Json:
    """Read the status of a ManifestSet."""
    async with where.connect() as cluster:
        body = await resource.first(cluster, where, names.SET_KIND, name)
    status: Json = body.get("status") or {}
    if Request.of(body).is_new(status):
        terminal.complain("warning", "the operator has not seen the set's latest change yet")
    return status


async def of_command_set(where: options.Where, name: str) -> Json:
    """Read what `apply --set` has stored."""
    from applygate.cli.apply import connection  # it imports the engine, which is slow

    async with connection.connect(where, name) as session:
        if not (status := connection.record_in(await session.read_secret()).status):
            raise session.no_such_set()
    return status


def show(status: Json, number: int | None, as_json: bool) -> None:
    """Print a set's releases, or one release with its changes. Raises Trouble if there is no such release."""
    found = [each for each in entries(status) if number in (None, each["number"])]
    if number is not None and not found:
        listed = ", ".join(str(each["number"]) for each in entries(status)) or "none"
        raise Trouble(f"the history has no release {number}. It has: {listed}")
    if as_json:
        terminal.emit_json(found if number is None else found[0])
        return
    terminal.show(_table(found, terminal.width()))
    if number is None:
        return
    recorded = found[0].get("changes")
    terminal.show([[]])
    show_changes(changes.read(recorded))
    if recorded is None:
        terminal.say("An earlier applygate began this release, and did not record its changes.")
    elif omitted := recorded.get("omitted"):
        terminal.say(f"Not listed: {text.count(omitted, 'other object')}.")
    elif not recorded:
        terminal.say("It changed no object.")


def show_changes(found: Sequence[changes.Change]) -> None:
    """Print a table of changes, with the images of each object's changed containers."""
    rows = [
        table.Row(
            each.subject,
            {"OBJECT": each.subject},
            {"CHANGE": (each.action, "red" if each.action == "pruned" else "")},
            terminal.one_line(", ".join(map(str, each.images))),
        )
        for each in found
    ]
    terminal.show(table.lines(rows, terminal.width()))


def entries(status: Json) -> list[Json]:
    """Return the releases, newest first, each with whether it is stored and how much of it is running."""
    history = History.of(status)
    running: dict[int, str] = {}
    if dig(status, "rollback") and not dig(status, "rollback", "succeededAt"):
        running = {history.latest.number: "Partly", status["rolledBackTo"]: "Partly"}
    elif history.running:
        running = {history.running.number: "Yes"}
    else:  # the objects that later releases have not written are still those of the last good release
        good = history.last_good.number if history.last_good else 0
        running = {
            each.number: "Partly"
            for each in history
            if each.number == good or (each.wrote and each.number > good)
        }
    found = []
    for release in history:
        stored = release.to_json()
        shown = {key: stored[key] for key in (*_SHOWN, *_OF_ROLLBACK) if key in stored}
        found.append(shown | {"stored": bool(release.sha256), "runs": running.get(release.number, "No")})
    return found


def _table(found: Sequence[Json], width: int | None) -> Iterator[Line]:
    """Lay out the releases. The change cause gets a column only if one has any."""
    with_cause = any("changeCause" in each for each in found)
    return table.lines([_row(each, with_cause) for each in found], width)


def _row(entry: Json, with_cause: bool) -> table.Row:
    cells = {"NUMBER": str(entry["number"]), "REVISION": entry.get("revision", "-"), "TIME": entry["time"]}
    states: dict[str, Part] = {
        "OUTCOME": (entry["outcome"], _STYLES.get(entry["outcome"], "yellow")),
        "STORED": ("yes" if entry["stored"] else "no", ""),
        "RUNS": (entry["runs"].lower(), "" if entry["runs"] == "No" else "bold"),
    }
    if with_cause:
        states["CHANGE-CAUSE"] = terminal.one_line(entry.get("changeCause", "-")), ""
    back = f"rolled back to release {entry['rolledBackTo']}" if "rolledBackTo" in entry else ""
    if "rolledBackBy" in entry:
        back += f" by {entry['rolledBackBy']}"
    if "rollbackCause" in entry:
        back += f": {entry['rollbackCause']}"
    message = "; ".join(filter(None, (back, entry.get("message"))))
    return table.Row(entry["number"], cells, states, terminal.one_line(message))
