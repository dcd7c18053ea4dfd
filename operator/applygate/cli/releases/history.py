"""Prints a set's releases, as a table or as JSON."""

from collections.abc import Iterator, Sequence

from applygate.cli import options, terminal
from applygate.cli.output import table
from applygate.cli.status import resource
from applygate.cli.terminal import Line, Part, Style
from applygate.kube import cluster as clusters
from applygate.model import names
from applygate.model.objects import Json, dig
from applygate.model.results import Request
from applygate.plan.releases import History

_SHOWN = ("number", "revision", "time", "outcome", "changeCause", "message", "rolledBackTo")
_STYLES: dict[str, Style] = {"Succeeded": "green", "Failed": "red", "Superseded": "dim"}


async def show(where: options.Where, name: str, as_json: bool) -> None:
    """Print the set's releases."""
    async with clusters.connect(where.kubeconfig, where.context, light=True) as cluster:
        body = await resource.first(cluster, where, names.SET_KIND, name)
    status = body.get("status") or {}
    if Request.of(body).is_new(status):
        terminal.complain("warning", "the operator has not seen the set's latest change yet")
    if as_json:
        terminal.emit_json(entries(status))
    else:
        terminal.show(_table(entries(status), terminal.width()))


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
        shown = {key: stored[key] for key in _SHOWN if key in stored}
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
    message = "; ".join(filter(None, (back, entry.get("message"))))
    return table.Row(entry["number"], cells, states, terminal.one_line(message))
