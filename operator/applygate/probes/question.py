"""The specification of a probe, and how the verdicts of several objects combine into one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from applygate.checks import expression
from applygate.checks.evaluate import Verdict
from applygate.model import names, objects, text
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.probes.member import name_of

# Ordered from worst to best.
REASONS = (
    Reason.INVALID_CHECK,
    Reason.FORBIDDEN,
    Reason.UNKNOWN_FIELD,
    Reason.CHECK_FAILED,
    Reason.KIND_NOT_FOUND,
    Reason.OBJECT_NOT_FOUND,
    Reason.UNAVAILABLE,
    Reason.FIELD_ABSENT,
    Reason.STALE_STATUS,
    Reason.VALUE_DIFFERS,
    Reason.MET,
)


@dataclass(frozen=True, slots=True)
class ProbeSpec:
    """A check and its target: one object by name, or the objects that a selector matches."""

    api_version: str
    kind: str
    namespace: str  # if there is no name, empty means all namespaces
    name: str | None
    check: str = "healthy"
    fail_when: str | None = None
    selector: Json | None = None
    at_least: int | None = None  # how many selected objects must meet the check; None for all
    ignore_observed_generation: bool = False
    masked: bool = False  # messages must show no value of the objects
    count_removed: bool = False  # a Job or Pod still counts after it has ended and been removed
    # Selectors in kubectl's syntax, which the server applies to the list and the watch. Not used with a name.
    label_query: str = ""
    field_query: str = ""
    may_be_empty: bool = False  # the check is met if no object is selected
    passed_at: float | None = None  # when the check was met; objects unchanged since need no first status

    def key(self, body: Json) -> str:
        """Return an object's key among the matches: its name, or `NAMESPACE/NAME` across namespaces."""
        namespace = "" if self.namespace or self.name else body["metadata"].get("namespace")
        return f"{namespace}/{name_of(body)}" if namespace else name_of(body)


def follows_runs(question: ProbeSpec) -> bool:
    """Return whether the probe must remember how Jobs or Pods ended. `create` and `delete` need not."""
    group_kind = objects.split_api_version(question.api_version)[0], question.kind
    about_presence = question.check.strip().lower() in ("create", "delete")
    return question.count_removed and group_kind in (objects.JOB, objects.POD) and not about_presence


def may_show_secret(question: ProbeSpec, checks: Iterable[expression.Check | None]) -> bool:
    """Return whether these checks may read a secret value, so that their verdicts must be masked.

    That is so for a Secret, and for a ManifestSet, which may hold an inline Secret anywhere but in its
    status.
    """
    group_kind = objects.split_api_version(question.api_version)[0], question.kind
    if group_kind != (names.GROUP, names.SET_KIND):
        return question.masked or group_kind == objects.SECRET
    return question.masked or any(
        isinstance(check, expression.Cel)
        or (isinstance(check, expression.JsonPath) and [each.text for each in check.steps[:1]] != [".status"])
        for check in checks
    )


def rank(verdict: Verdict) -> tuple[int, bool]:
    """Return a sort key that puts the worst verdict first."""
    return REASONS.index(verdict.reason), verdict.judged


def combine(
    members: Mapping[str, Verdict], check: expression.Check, at_least: int | None, masked: bool = False
) -> Verdict:
    """Combine the verdicts of the objects that a selector matches, of which there is at least one.

    With `masked`, the message does not repeat the check, which may hold a Secret's value.
    """
    matched = sorted(members)
    if isinstance(check, expression.Delete):
        if not any(verdict.state == "Failed" for verdict in members.values()):
            return Verdict(
                "Pending", Reason.VALUE_DIFFERS, f"waiting for deletion of {text.some(matched, 3, ', ')}"
            )
        at_least = None
    met = sum(verdict.state == "Met" for verdict in members.values())
    needed = at_least or len(members)
    name = min(matched, key=lambda each: rank(members[each]))
    worst = members[name]
    if met >= needed and worst.reason != Reason.INVALID_CHECK:
        message = f"{met} of {len(members)} meet {'the check' if masked else check.text}"
        if unjudged := [each for each in matched if not members[each].judged]:
            message += f"; {len(unjudged)} not judged: {text.some(unjudged, 3, ', ')}"
        return Verdict("Met", Reason.MET, message, judged=not unjudged)
    if len(members) < needed and worst.state != "Failed":
        return Verdict(
            "Pending", Reason.OBJECT_NOT_FOUND, f"waiting for {needed} objects; {len(members)} match"
        )
    return replace(worst, message=f"{met} of {needed} needed are met; {name}: {worst.message}")
