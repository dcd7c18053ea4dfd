"""What a wait has found of each object, and how that is printed."""

import json
import sys
from collections.abc import Sequence
from typing import Literal, NamedTuple

from applygate.cli import terminal
from applygate.cli.status import folding, tables
from applygate.model import objects
from applygate.model.objects import Json

Outcome = Literal["Met", "Failed", "TimedOut"]


class Finding(NamedTuple):
    """Where one object stands, or a kind of which there is no object to speak of."""

    api_version: str  # empty if the kind is not served, and no file gave one
    kind: str
    namespace: str
    name: str  # empty for a whole selection
    state: Literal["Met", "Pending", "Failed"]
    reason: str
    message: str  # of a Met one, only a caveat

    @property
    def subject(self) -> str:
        """The object as kubectl prints it: `deployment.apps/web`."""
        group, _ = objects.split_api_version(self.api_version)
        return f"{self.kind.lower()}{group and '.'}{group}/{self.name or '*'}"

    def as_json(self) -> Json:
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "namespace": self.namespace,
            "name": self.name,
            "state": self.state,
            "reason": self.reason,
            "message": self.message,
        }


def rows(found: Sequence[Finding], namespace: str) -> list[tables.Row]:
    """A row for each finding. Namespaces get a column only if there is another than `namespace`."""
    with_namespace = any(each.namespace not in ("", namespace) for each in found)
    return [
        tables.Row(
            (each.subject, each.namespace),
            ({"NAMESPACE": each.namespace or "-"} if with_namespace else {}) | {"OBJECT": each.subject},
            {"STATE": tables.state_cell(each.state, None if each.state == "Met" else each.reason)},
            terminal.one_line(each.message),
            "met" if each.state == "Met" else "",
        )
        for each in found
    ]


def emit(outcome: Outcome, found: Sequence[Finding]) -> None:
    """Print the document of `-o json`."""
    document = {"outcome": outcome, "objects": [each.as_json() for each in found]}
    terminal.emit(json.dumps(document, indent=2) + "\n")


def show_met(found: Sequence[Finding]) -> None:
    """Print kubectl's line for each object."""
    terminal.show([(f"{each.subject} condition met", "")] for each in found)


def complain(level: Literal["error", "warning"], found: Sequence[Finding], prefix: str, full: bool) -> None:
    """Print each finding's message to standard error. Unless `full`, a long list is cut short."""
    shown = found if full else found[: folding.LONG]
    for each in shown:
        where = each.namespace and f" in {each.namespace}"
        terminal.complain(level, f"{prefix}{each.subject}{where}: {each.message}")
    if rest := len(found) - len(shown):
        terminal.show([folding.note([f"{rest} more"])], sys.stderr)
