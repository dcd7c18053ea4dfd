"""Assess a custom resource by its conditions, guessing from each type's name whether it should be True."""

from typing import Literal

from applygate.checks import status
from applygate.checks.health import findings, vocabulary
from applygate.checks.health.findings import HealthFinding, Subject, because, is_true, text, truth
from applygate.checks.health.vocabulary import wordset
from applygate.model.objects import Json, dig

# Types that summarise the whole object. When one is True, weaker signals are not consulted.
SUMMARIES = wordset("ready available healthy succeeded successful complete completed")
# A type that ends in one of these words should be True.
_GOOD_ENDINGS = SUMMARIES | wordset(
    "accepted admitted applied approved bound configured connected created deployed done established "
    "initialized installed issued operational programmed provisioned reachable reconciled refs registered "
    "resolved satisfied success synced synchronized valid validated verified"
)
# Intermediate steps. True is no sign of health, because a later step may not be listed yet.
_STEPS = wordset("approved initialized registered validated")
# Words of types that are not about the object's own health, as in UpdateAvailable or BackupSucceeded.
_SIDE_TOPICS = wordset("backup last new update updates upgrade")
# When Ready is True, only the types in these two sets count, since they are clearly about the whole object.
# The first must not be False, and the second must not be True.
_GOOD_WITH_READY = wordset("accepted available healthy programmed reconciled synced")
_BAD_WITH_READY = wordset(
    "degraded error errored failed failure haserrors invalid invalidspec notready reconcileerror "
    "reconcilefailed reconciliationerror reconciliationfailed unhealthy "
    "creating deploying installing pending provisioning rollingout updating upgrading"
)
# A reason of Progressing that ends in one of these words means that the rollout is over.
_FINISHED = SUMMARIES | wordset("deployed done finished reconciled success")
# These conditions are written once, so their observedGeneration stays behind for good.
_ONCE = ("bound", "created", "established", "installed", "provisioned")


def stalled_or_reconciling(subject: Subject) -> HealthFinding | None:
    """Apply kstatus's convention: Stalled=True means Failed, and Reconciling=True means InProgress."""
    if is_true(entry := subject.conditions.get("stalled", {})):
        return because(entry, "Failed")
    return because(entry) if is_true(entry := subject.conditions.get("reconciling", {})) else None


def judge(subject: Subject) -> HealthFinding | None:
    """Assess by the conditions alone. Ready decides if it is present; otherwise every known type counts."""
    if found := stalled_or_reconciling(subject):
        return found
    ready = subject.conditions.get("ready")
    if ready is not None and not is_true(ready):
        return because(ready)
    if found := _ended_badly(subject):
        return found
    entries = _without_superseded(subject.conditions)
    if ready is not None:
        beside = (_judge_with_ready(entry) for entry in entries)
        return findings.combine([HealthFinding("Current", sources=(ready,)), *beside])
    summed_up = has_summary(subject)
    # Put error conditions first, since they explain more than the conditions that are False because of them.
    ordered = sorted(entries, key=lambda entry: _polarity(entry["type"]) != "bad")
    return findings.combine(_judge_without_ready(entry, summed_up) for entry in ordered)


def has_summary(subject: Subject) -> bool:
    """Return whether a condition that summarises the whole object, such as Available, is True."""
    return any(is_true(subject.conditions.get(name)) for name in SUMMARIES)


def _ended_badly(subject: Subject) -> HealthFinding | None:
    """Return InProgress for a summary with a failure as its reason, such as Complete with JobFailed."""
    for name in ("ready", "complete", "completed", "done", "finished"):
        reason = text(dig(subject.conditions, name, "reason"))
        if vocabulary.meaning(reason) == "bad" and vocabulary.split(reason)[-1] in ("error", "failed"):
            return because(subject.conditions[name])
    return None


def _polarity(name: str) -> Literal["good", "busy", "bad"] | None:
    """Classify a condition type: "good" should be True, "busy" means work in progress, and "bad" an error."""
    parts = vocabulary.split(name.rpartition("/")[2])
    if not parts:
        return None
    last = parts[-1]
    if "no" in parts:  # ambiguous: NoErrors is good, and NoMatchingInstance is bad
        return None
    if last in ("warn", "warning"):
        return None
    if "not" in parts or "partially" in parts:
        return None if "not" in parts and vocabulary.meaning(name) != "bad" else "bad"
    if last in _GOOD_ENDINGS or parts[-3:] == ("up", "to", "date"):
        return "good"
    if not vocabulary.BAD.isdisjoint(parts):
        return "bad"
    return "busy" if last in vocabulary.BUSY else None


def _judge_with_ready(entry: Json) -> HealthFinding | None:
    """Assess one condition of an object whose Ready condition is True."""
    name = entry["type"].casefold()
    if name in _GOOD_WITH_READY:
        if truth(entry.get("status")) is False and not _switched_off(entry):
            return because(entry)
        # Where Ready describes an external resource, as in Crossplane, Synced carries the generation.
        return HealthFinding("Current", sources=(entry,)) if name == "synced" and is_true(entry) else None
    if name == "progressing":
        return because(entry) if _progress(entry) in ("stuck", "busy") else None
    return because(entry) if name in _BAD_WITH_READY and is_true(entry) else None


def _judge_without_ready(entry: Json, summed_up: bool) -> HealthFinding | None:
    """Assess one condition of an object that has no Ready condition."""
    name = entry["type"].casefold()
    parts = vocabulary.split(entry["type"])
    if name == "progressing":
        return because(entry) if _progress(entry) else None
    if name == "running":
        # Ansible operators keep Running=True, and show by its reason whether a run is in progress.
        if is_true(entry):
            is_ansible = "ansibleResult" in entry or entry.get("message") == "Running reconciliation"
            busy = is_ansible and entry.get("reason") != "Successful"
            return because(entry) if busy else HealthFinding("Current", sources=(entry,))
        return None if summed_up else because(entry)
    polarity = _polarity(entry["type"])
    is_side_topic = len(parts) > 1 and not _SIDE_TOPICS.isdisjoint(parts)
    if polarity is None or (is_side_topic and (summed_up or parts[-1] == "available")):
        return None
    if polarity != "good":
        # Some controllers list only the conditions that are true, and omit their `status`.
        return because(entry) if truth(entry.get("status", True)) else None
    if not is_true(entry):
        return None if _switched_off(entry) else because(entry)
    if parts[-1] in _STEPS:
        return None
    # A condition about one component may be written only when it changes, so its generation can stay behind.
    return HealthFinding("Current", sources=(entry,) if name in SUMMARIES or not summed_up else ())


def _progress(entry: Json) -> Literal["busy", "maybe busy", "stuck"] | None:
    """Interpret Progressing.

    Some controllers keep it True after a rollout, as Deployments do, and others do not.
    """
    reason = text(entry.get("reason"))
    said = vocabulary.meaning(reason)
    if truth(entry.get("status")) is False:
        return "stuck" if said == "bad" and "not" not in vocabulary.split(reason) else None
    last = vocabulary.split(reason)[-1:]
    if last and last[0] in _FINISHED and said != "bad":
        return None
    return "busy" if said in ("busy", "bad") and is_true(entry) else "maybe busy"


def _switched_off(entry: Json) -> bool:
    return vocabulary.is_switched_off(text(entry.get("reason")))


def _generation(entry: Json) -> int:
    return status.count(entry, "observedGeneration")


def _without_superseded(conditions: dict[str, Json]) -> list[Json]:
    """Drop the error and in-progress conditions that a newer success has superseded.

    Those are the conditions of an earlier generation, and the earlier entries where `conditions` is a log in
    which all stay True.
    """
    newest = max(map(_generation, conditions.values()), default=0)
    entries = [
        entry
        for name, entry in list(conditions.items())[-findings.MAX_ITEMS :]
        if not (name.endswith(_ONCE) and is_true(entry) and 0 < _generation(entry) < newest)
    ]
    successes = [conditions[name] for name in (*SUMMARIES, "running") if is_true(conditions.get(name))]
    if not successes:
        return entries
    generation = max(map(_generation, successes))
    since = max(map(findings.written_at, successes)) if all(map(is_true, entries)) else ""

    def is_superseded(entry: Json) -> bool:
        if _polarity(entry["type"]) not in ("bad", "busy"):
            return False
        if own := _generation(entry):
            return own < generation
        lasting = entry["type"].casefold() in ("degraded", "progressing")
        return not lasting and "" < findings.written_at(entry) < since

    return [entry for entry in entries if not is_superseded(entry)]
