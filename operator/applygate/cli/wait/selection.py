"""The probes that a wait keeps on one kind, and what they have found of each object."""

from collections.abc import Iterator, Sequence

from applygate.checks.evaluate import Verdict
from applygate.cli.wait.findings import Finding
from applygate.kube.resources import Resource
from applygate.model import text
from applygate.model.reasons import Reason
from applygate.probes import question
from applygate.probes.probe import Probe

# These speak of the whole selection, and of no object in it.
_OF_ALL = (
    Reason.INVALID_CHECK,
    Reason.FORBIDDEN,
    Reason.UNKNOWN_FIELD,
    Reason.KIND_NOT_FOUND,
    Reason.UNAVAILABLE,
)


class Selection:
    """One named object, or the selected objects of one kind, with a probe for each check."""

    def __init__(self, resource: Resource, probes: Sequence[Probe]) -> None:
        self._resource = resource
        self.probes = probes
        self._question = probes[0].question
        self._seen: set[str] = set()  # every object that a read has found, to be named once all are deleted

    @property
    def is_empty(self) -> bool:
        """Whether any of its checks has found no object."""
        return not all(probe.members.verdicts for probe in self.probes)

    def findings(self, totals: Sequence[Verdict]) -> Iterator[Finding]:
        """Yield each object with its worst verdict, given each probe's total. With no object, yield why."""
        total = min(totals, key=question.rank)
        name = self._question.name
        if total.reason in _OF_ALL:
            yield self._finding(name, total)
            return
        verdicts = (
            [{name: each} for each in totals] if name else [each.members.verdicts for each in self.probes]
        )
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

    def _finding(self, key: str | None, verdict: Verdict) -> Finding:
        namespace, _, name = (key or "").rpartition("/")
        if verdict.state == "Met":
            unjudged = any(key in probe.unjudged for probe in self.probes)
            message = (
                "" if not unjudged else text.NOT_JUDGED if verdict.message == "healthy" else verdict.message
            )
        else:
            causes = (probe.cause for probe in self.probes if probe.cause and probe.cause_is_about == key)
            message = verdict.message + next(causes, "")
        resource = self._resource
        namespace = namespace or self._question.namespace
        return Finding(
            resource.api_version, resource.kind, namespace, name, verdict.state, verdict.reason, message
        )
