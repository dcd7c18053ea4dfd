"""The sets of `apply --set` in the overview. They have no live status, so their last run is shown."""

from collections.abc import Iterator

from applygate.cli import terminal
from applygate.cli.output import table
from applygate.kube import resources
from applygate.kube.access import Account
from applygate.model import inventory, names
from applygate.model.objects import Json
from applygate.model.results import present

_STYLES: dict[str, terminal.Style] = {"Succeeded": "green", "Failed": "red", "Unreadable": "red"}


async def find(account: Account, namespace: str) -> list[Json]:
    """Describe the sets of a namespace, or of all namespaces. Raises ApiError."""
    secrets = await account.list(resources.SECRETS, namespace, {"labelSelector": names.INVENTORY})
    return [_describe(each) for each in secrets if each.get("type") == names.INVENTORY]


def _describe(secret: Json) -> Json:
    from applygate.claims import inventory_secret  # it imports the engine, which is slow
    from applygate.plan.releases import History

    metadata = secret["metadata"]
    found = {
        "namespace": metadata["namespace"],
        "name": metadata["name"].removeprefix(names.INVENTORY_PREFIX),
    }
    try:
        status = inventory_secret.decode(secret).status
    except inventory.Unreadable as error:
        return found | {"outcome": "Unreadable", "message": str(error)}
    latest = History.of(status).latest
    outcome = "Deleting" if "deletion" in status else latest.outcome
    message = latest.message
    if failures := status.get("objects"):  # a release that has succeeded once keeps that outcome
        outcome = "Failed"
        message = message or failures[0]["apply"].get("message")
    return present(found | {"revision": latest.revision, "outcome": outcome, "message": message})


def lines(found: list[Json], with_namespace: bool, width: int | None) -> Iterator[terminal.Line]:
    """Yield a heading and a table of the sets."""
    yield from terminal.fitted(
        [[("Sets of `apply --set`. `status --set NAME` shows their health", "bold")]], width
    )
    yield []
    rows = [
        table.Row(
            None,
            ({"NAMESPACE": each["namespace"]} if with_namespace else {})
            | {"SET": each["name"], "REVISION": each.get("revision", "-")},
            {"LAST RELEASE": (each["outcome"], _STYLES.get(each["outcome"], "yellow"))},
            terminal.one_line(each.get("message", "")),
        )
        for each in found
    ]
    yield from table.lines(rows, width)
