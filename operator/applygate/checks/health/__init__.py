"""Compute an object's health, by the rule for its kind or by general rules. No malformed object raises."""

import contextlib
import functools
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from applygate.checks import status, words
from applygate.checks.health import built_in, custom, echo, findings, projects
from applygate.model import names, times
from applygate.model.objects import JOB, POD, Json, dig

# A controller that has nothing new to report writes nothing, so the wait for a newer status must end.
OLD_STATUS_SECONDS = 30
# kopf writes its echo and the status in two requests. A status that has not followed by then has not changed.
AFTER_ECHO_SECONDS = 3
OLD_STATUS = "its status is from before its spec changed"
OLD_SUCCESS = f"not judged: {OLD_STATUS}, and no newer one came in {OLD_STATUS_SECONDS} s"
UNSEEN_SPEC = "its controller has not reported on the latest spec yet"
_HINT_SECONDS = 30
_NO_STATUS_HINT = (
    f"; is its controller running? If none will come, annotate the manifest with {names.HEALTH}: Skip"
)
_LARGE_STATUS_VALUES = 2_000
STATUSLESS = built_in.STATUSLESS


@dataclass(frozen=True, slots=True)
class Health:
    """The health of a live object, and the reason for it."""

    state: Literal["Current", "InProgress", "Failed", "Terminating", "NotFound", "Unknown"]
    message: str = ""
    recheck_at: float | None = None  # when the health will change even if the object does not
    judged: bool = True  # False if it is Current without evidence
    rule: str = field(default="", compare=False)  # the name of the rule that decided
    awaits_status: bool = False  # it is InProgress only because its controller has reported nothing
    broken_pod: str = ""  # the name of the Pod that must be deleted before a StatefulSet can go on


class StatusSigns(NamedTuple):
    """The signs in a CRD that a controller will write a status for its objects."""

    verdict: bool = False  # the CRD declares or prints one of `status.VERDICT_FIELDS`
    printed: bool = False  # a printer column reads some field of the status


_UNJUDGED = Health("Current", judged=False, rule="none")
_NO_SIGNS = StatusSigns()


def assess(
    body: Json | None, now: float, signs: StatusSigns = _NO_SIGNS, ignore_observed_generation: bool = False
) -> Health:
    """Compute an object's built-in health. `body` is None if the object does not exist.

    `signs` come from the kind's CRD, and matter only if `may_await_status`.
    """
    if body is None:
        return Health("NotFound", "not found", rule="existence")
    if dig(body, "metadata", "deletionTimestamp"):
        return Health("Terminating", deletion(body), rule="deletion")
    kind = status.group_kind(body)
    # ManifestSets and WaitGates have no status while the operator is down.
    if kind in status.OWN_KINDS and status.is_empty(body):
        return _awaiting_status(body, now, "no status")
    if not is_custom(kind):
        return _built_in(body, now, ignore_observed_generation)
    ruling = custom.apply_rules(body)
    finding = ruling.finding
    if status.is_empty(body) and finding and finding.state == "InProgress":
        return _awaiting_status(body, now, ruling.rule)
    if stale := _custom_staleness(body, ruling, ignore_observed_generation):
        return Health("InProgress", stale, rule=ruling.rule or "generation")
    if finding and finding.state == "InProgress":
        return Health("InProgress", custom.with_suspension(body, finding.message), rule=ruling.rule)
    if (signs.verdict or (signs.printed and status.is_empty(body))) and may_await_status(body):
        return _awaiting_status(body, now, "no status")
    return Health(finding.state, words.line(finding.message), rule=ruling.rule) if finding else _UNJUDGED


def may_await_status(body: Json) -> bool:
    """Return whether an object is a custom resource with no verdict, of a kind that has no rule."""
    is_undecided = is_custom(status.group_kind(body)) and not status.has_verdict(body)
    return is_undecided and projects.find(findings.Subject.of(body)) is None


def with_old_status(found: Health, old_since: float | None, now: float, has_echo: bool = False) -> Health:
    """Return the health that counts, given since when the status is older than the spec, if it is.

    An old success waits, and is then not judged. An old failure waits for as long as the status stays.
    """
    if old_since is None or not found.judged or found.state not in ("Current", "InProgress", "Failed"):
        return found
    if has_echo:
        return Health("InProgress", OLD_STATUS, old_since + AFTER_ECHO_SECONDS, rule=found.rule)
    if found.state != "Current":
        message = words.line(f"{OLD_STATUS}; it last said: {found.message}")
        return replace(found, state="InProgress", message=message)
    if now < old_since + OLD_STATUS_SECONDS:
        return Health("InProgress", OLD_STATUS, old_since + OLD_STATUS_SECONDS, rule=found.rule)
    return Health("Current", OLD_SUCCESS, judged=False, rule=found.rule)


def without_waiting(found: Health) -> Health:
    """Return the health of an unchanged object that has passed before, which never waits for a status."""
    return _UNJUDGED if found.awaits_status else found


def has_unseen_spec(body: Json) -> bool:
    """Return whether a custom resource's controller echoes another spec than the object has."""
    return _echo(body) is False


def has_early_echo(body: Json) -> bool:
    """Return whether a custom resource's echo is current, but is written before the status is."""
    return _echo(body) is True and echo.precedes_status(body)


def _echo(body: Json) -> bool | None:
    return echo.matches_spec(body) if "spec" in body and is_custom(status.group_kind(body)) else None


def needs_no_status(body: Json) -> bool:
    """Return whether an object is of a known kind that is healthy without a status, and reports no fault."""
    is_small = is_custom(status.group_kind(body)) and not has_large_status(body)
    return is_small and custom.apply_rules(body).needs_no_status


def has_large_status(body: Json) -> bool:
    """Return whether the status has so many values that assessing it could block the event loop.

    This is quick.
    """
    left = _LARGE_STATUS_VALUES
    level: list[Any] = [body.get("status")]
    while level := [each for each in level if type(each) in (dict, list)]:
        if (left := left - sum(map(len, level))) < 0:
            return True
        level = [child for each in level for child in (each.values() if type(each) is dict else each)]
    return False


def staleness(body: Json, ignore_observed_generation: bool = False) -> str | None:
    """Say why the status is too old to compute health from, or return None if it is up to date.

    Both the whole status and the deciding conditions must be up to date. The exception is a custom resource's
    unhealthy condition with the current `observedGeneration`, which counts by itself.
    """
    if is_custom(status.group_kind(body)):
        return _custom_staleness(body, custom.apply_rules(body), ignore_observed_generation)
    if stale := status.staleness(body, None, ignore_observed_generation):
        return stale
    deciding = _deciding_condition(body)
    return status.staleness(body, deciding, ignore_observed_generation) if deciding else None


def _custom_staleness(body: Json, ruling: custom.Ruling, ignore_observed_generation: bool) -> str | None:
    stale = custom.staleness(body, ruling, ignore_observed_generation)
    if not (stale or ignore_observed_generation or ruling.needs_no_status) and has_unseen_spec(body):
        said = ruling.finding.message if ruling.finding and ruling.finding.state != "Current" else ""
        stale = words.join(UNSEEN_SPEC, said and f"it last said: {said}", between="; ")
    return stale and custom.with_suspension(body, stale)


def lacks_observed_generation(body: Json) -> bool:
    """Return whether an object has a status that holds neither an `observedGeneration` nor an echo.

    Such a status could be stale without showing it. A number above the object's generation does not count: it
    is a hash, or from before a restore.
    """
    kind = status.group_kind(body)
    is_running_pod = kind == POD and not finished(body)
    if status.is_empty(body) or not (is_running_pod or is_custom(kind)):
        return False
    latest = status.count(body, "metadata", "generation")

    def has_generation(holder: object) -> bool:
        return (number := status.integer(dig(holder, "observedGeneration"))) is not None and number <= latest

    if has_generation(body["status"]) or (_echo(body) is not None and not has_early_echo(body)):
        return False
    found = None if kind == POD or has_large_status(body) else custom.apply_rules(body).finding
    return not (found and any(map(has_generation, found.sources)))


def finished(body: Json) -> Literal["Succeeded", "Failed"] | None:
    """Return how a Job or a Pod ended, or None if it may still run."""
    kind = status.group_kind(body)
    if kind == JOB:
        if status.condition(body, "Complete", "True"):
            return "Succeeded"
        return "Failed" if status.condition(body, "Failed", "True") else None
    phase = dig(body, "status", "phase") if kind == POD else None
    if phase == "Succeeded":
        return "Succeeded"
    return "Failed" if phase == "Failed" else None


def deletion(body: Json) -> str:
    """Describe an object that is being deleted, with the finalizers that hold it."""
    held = dig(body, "metadata", "finalizers")
    if held and isinstance(held, list):
        return words.line(f"being deleted, held by {words.listing(held)}")
    return "being deleted"


def is_custom(kind: tuple[str, str]) -> bool:
    """Return whether a kind belongs to neither Kubernetes nor applygate."""
    return "." in kind[0] and kind[0] not in built_in.GROUPS and kind not in status.OWN_KINDS


def _built_in(body: Json, now: float, ignore_observed_generation: bool) -> Health:
    """Assess a kind of Kubernetes or applygate: by its rule, or else by Stalled, Reconciling and Ready."""
    kind = status.group_kind(body)
    name = f"built-in: {words.line(kind[1], 64)}"
    if kind in STATUSLESS:
        return _statusless(name)
    if stale := staleness(body, ignore_observed_generation):
        return Health("InProgress", stale, rule=name)
    if (deadline := built_in.renewed_deadline(body)) and now < deadline:
        message = "rolling out; the ProgressDeadlineExceeded in its status is from an earlier rollout"
        return Health("InProgress", message, deadline, rule=name)
    if rule := built_in.RULES.get(kind):
        found = rule(body)
        return Health(found.state, words.line(found.message), judged=found.judged, rule=name)
    if (deciding := _deciding_condition(body)) is None:
        return _UNJUDGED if kind in built_in.UNREAD else Health("Current", rule=name)
    if deciding["type"].casefold() == "ready" and status.has_status(deciding, "True"):
        return Health("Current", rule=name)
    found = findings.because(deciding, "Failed" if deciding["type"].casefold() == "stalled" else "InProgress")
    return Health(found.state, words.line(found.message), rule=name)


@functools.cache
def _statusless(rule: str) -> Health:
    """Return the health of a kind that has no status. All its objects share this one instance."""
    return Health("Current", rule=rule)


def _deciding_condition(body: Json) -> Json | None:
    """Return the condition that decides the health of a built-in kind, unless the kind has a rule."""
    if status.group_kind(body) in built_in.RULES:
        return None
    return (
        status.condition(body, "Stalled", "True")
        or status.condition(body, "Reconciling", "True")
        or status.condition(body, "Ready")
    )


def _awaiting_status(body: Json, now: float, rule: str) -> Health:
    """Return the health of an object whose controller has given no verdict yet. No timer ends this wait."""
    message = custom.NO_STATUS if status.is_empty(body) else "its status has no verdict yet"
    hint_at = now
    with contextlib.suppress(TypeError, ValueError):
        hint_at = (times.parse(dig(body, "metadata", "creationTimestamp")) or now) + _HINT_SECONDS
    if now >= hint_at:
        message += _NO_STATUS_HINT
    message = custom.with_suspension(body, message)
    return Health("InProgress", message, hint_at if now < hint_at else None, rule=rule, awaits_status=True)
