"""The result of a wait for each object: how it is derived from probes, and how it is printed."""

import sys
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from applygate.checks.evaluate import Verdict
from applygate.checks.health import causes
from applygate.cli import terminal
from applygate.cli.output import logs, table
from applygate.kube.resources import Resource
from applygate.model import objects
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.probes import question
from applygate.probes.probe import Probe

Outcome = Literal["Met", "Failed", "TimedOut"]

# These reasons describe the whole selection, and no single object.
_OF_ALL = (
    Reason.INVALID_CHECK,
    Reason.FORBIDDEN,
    Reason.UNKNOWN_FIELD,
    Reason.KIND_NOT_FOUND,
    Reason.UNAVAILABLE,
)


class ObjectResult(NamedTuple):
    """The state of one object, or of a kind of which no object was found."""

    api_version: str  # empty if the kind is not served, and no file gave one
    kind: str
    namespace: str
    name: str  # empty for a whole selection
    state: Literal["Met", "Pending", "Failed"]
    reason: str
    message: str  # for a Met object, only a caveat such as "not judged"

    @property
    def subject(self) -> str:
        """The object as kubectl prints it: `deployment.apps/web`."""
        group, _ = objects.split_api_version(self.api_version)
        return f"{self.kind.lower()}{group and '.'}{group}/{self.name or '*'}"

    def as_json(self) -> Json:
        """Return the object's entry in `-o json`."""
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "namespace": self.namespace,
            "name": self.name,
            "state": self.state,
            "reason": self.reason,
            "message": self.message,
        }


def rows(found: Sequence[ObjectResult], namespace: str) -> list[table.Row]:
    """Return a row for each object. Namespaces get a column only if one differs from `namespace`."""
    with_namespace = any(each.namespace not in ("", namespace) for each in found)
    return [
        table.Row(
            (each.subject, each.namespace),
            ({"NAMESPACE": each.namespace or "-"} if with_namespace else {}) | {"OBJECT": each.subject},
            {"STATE": table.state_cell(each.state, None if each.state == "Met" else each.reason)},
            terminal.one_line(each.message),
            "met" if each.state == "Met" else "",
        )
        for each in found
    ]


def print_logs(printer: logs.LogPrinter, found: Sequence[ObjectResult]) -> None:
    """Have the logs printed of the objects that have failed, or whose message tells of a crash."""
    for each in found:
        if each.name and (each.reason == Reason.CHECK_FAILED or causes.mentions_crash(each.message)):
            group, _ = objects.split_api_version(each.api_version)
            printer.see(objects.ObjectId(group, each.kind, each.namespace, each.name), each.message)


def emit(outcome: Outcome, found: Sequence[ObjectResult]) -> None:
    """Print the document of `-o json`."""
    document = {"outcome": outcome, "objects": [each.as_json() for each in found]}
    terminal.emit_json(document)


def show_met(found: Sequence[ObjectResult]) -> None:
    """Print kubectl's line for each object."""
    terminal.show([(f"{each.subject} condition met", "")] for each in found)


def complain(
    level: Literal["error", "warning"], found: Sequence[ObjectResult], prefix: str, full: bool
) -> None:
    """Print each object's message to standard error. Unless `full`, a long list is cut short."""
    listed = [row._replace(key=each, fold="") for each, row in zip(found, rows(found, ""), strict=True)]
    examples = {row.key for row in table.fold(listed)[0][: table.LONG]}
    shown = [each for each in found if full or each in examples]
    for each in shown:
        where = each.namespace and f" in {each.namespace}"
        terminal.complain(level, f"{prefix}{each.subject}{where}: {each.message}")
    if rest := len(found) - len(shown):
        terminal.show([table.fold_note([f"{rest} more"])], sys.stderr)


class Selection:
    """One named object, or the selected objects of one kind, with a probe for each check."""

    def __init__(self, resource: Resource, probes: Sequence[Probe]) -> None:
        self._resource = resource
        self.probes = probes
        self._question = probes[0].question
        self._seen: set[str] = set()  # every object that was found, to be listed once all are deleted

    @property
    def is_empty(self) -> bool:
        """Whether any of the checks has found no object."""
        return not all(probe.members.verdicts for probe in self.probes)

    def findings(self, totals: Sequence[Verdict]) -> Iterator[ObjectResult]:
        """Yield each object with its worst verdict, given each probe's total.

        Without objects, yield the reason.
        """
        total = min(totals, key=question.rank)
        name = self._question.name
        if total.reason in _OF_ALL:
            yield self._finding(name, total)
            return
        verdicts = [{name: each} for each in totals] if name else [each.verdicts for each in self.probes]
        keys = sorted({key for each in verdicts for key in each})
        self._seen.update(keys)
        found = [
            self._finding(key, min((each[key] for each in verdicts if key in each), key=question.rank))
            for key in keys
        ]
        yield from found
        if total.state != "Met" and all(each.state == "Met" for each in found):
            yield self._finding(None, Verdict(total.state, total.reason, "waiting for an object to match"))
        elif not found and self._question.check.strip().lower() == "delete":
            yield from (self._finding(key, total) for key in sorted(self._seen))

    def _finding(self, key: str | None, verdict: Verdict) -> ObjectResult:
        namespace, _, name = (key or "").rpartition("/")
        if verdict.state == "Met":
            message = "" if verdict.judged else verdict.message
        else:
            causes = (probe.cause for probe in self.probes if probe.cause and probe.cause_is_about == key)
            message = verdict.message + next(causes, "")
        resource = self._resource
        namespace = namespace or self._question.namespace
        return ObjectResult(
            resource.api_version, resource.kind, namespace, name, verdict.state, verdict.reason, message
        )
