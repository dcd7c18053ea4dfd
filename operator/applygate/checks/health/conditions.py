"""The general rules for conditions: which types should be True, which should not, and which say nothing."""

from typing import Literal

from applygate.checks import status
from applygate.checks.health import findings, vocabulary
from applygate.checks.health.findings import Finding, Subject, because, is_true, text, truth
from applygate.checks.health.vocabulary import wordset
from applygate.model.objects import Json, dig

# Types that speak for the whole object. When one is True, guesses from lesser signals are not made.
SUMMARIES = wordset("ready available healthy succeeded successful complete completed")
# A type that ends in one of these words should be True.
_GOOD_ENDINGS = SUMMARIES | wordset(
    "accepted admitted applied approved bound configured connected created deployed done established "
    "initialized installed programmed provisioned reconciled refs registered resolved success synced "
    "synchronized valid validated verified"
)
# These are steps on the way: True is no sign of health, and a later step may not be listed yet.
_STEPS = wordset("approved initialized registered validated")
# UpdateAvailable is news, and BackupSucceeded is about something that the object does on the side.
_ASIDES = wordset("backup last new update updates upgrade")
# Beside Ready=True only these count, since they plainly speak of the whole object.
_NEEDED_BESIDE_READY = wordset("accepted available healthy programmed reconciled synced")
_FEARED_BESIDE_READY = wordset(
    "degraded error errored failed failure haserrors invalid invalidspec notready reconcileerror "
    "reconcilefailed reconciliationerror reconciliationfailed unhealthy "
    "creating deploying installing pending provisioning rollingout updating upgrading"
)
# A reason of Progressing that ends in one of these says that the rollout is over.
_FINISHED = SUMMARIES | wordset("deployed done finished reconciled success")
# These happen once, so their generation lags for good.
_ONCE = ("bound", "created", "established", "installed", "provisioned")


def stalled_or_reconciling(subject: Subject) -> Finding | None:
    """Apply kstatus's convention: Stalled=True has failed, and Reconciling=True is under way."""
    if is_true(entry := subject.conditions.get("stalled", {})):
        return because(entry, "Failed")
    return because(entry) if is_true(entry := subject.conditions.get("reconciling", {})) else None


def judge(subject: Subject) -> Finding | None:
    """Judge by the conditions alone. Ready leads if it is there; otherwise every known type counts."""
    if found := stalled_or_reconciling(subject):
        return found
    ready = subject.conditions.get("ready")
    if ready is not None and not is_true(ready):
        return because(ready)
    if found := _ended_badly(subject):
        return found
    entries = _without_leftovers(subject.conditions)
    if ready is not None:
        beside = (_beside_ready(entry) for entry in entries)
        return findings.combine([Finding("Current", sources=(ready,)), *beside])
    summed_up = has_summary(subject)
    # A fault explains more than the good conditions that are False because of it.
    ordered = sorted(entries, key=lambda entry: _polarity(entry["type"]) != "bad")
    return findings.combine(_alone(entry, summed_up) for entry in ordered)


def has_summary(subject: Subject) -> bool:
    """Whether a condition that speaks for the whole object is True."""
    return any(is_true(subject.conditions.get(name)) for name in SUMMARIES)


def _ended_badly(subject: Subject) -> Finding | None:
    """Object to a summary that is True only to say that the work is over, as Complete with JobFailed."""
    for name in ("ready", "complete", "completed", "done", "finished"):
        reason = text(dig(subject.conditions, name, "reason"))
        if vocabulary.meaning(reason) == "bad" and vocabulary.split(reason)[-1] in ("error", "failed"):
            return because(subject.conditions[name])
    return None


def _polarity(name: str) -> Literal["good", "busy", "bad"] | None:
    """Tell whether a type should be True ("good"), or names work under way or a fault."""
    parts = vocabulary.split(name.rpartition("/")[2])
    if not parts:
        return None
    last = parts[-1]
    if "no" in parts:  # NoErrors is good to have, and NoMatchingInstance is not, so neither is read.
        return None
    if "not" in parts or "partially" in parts:
        return None if "not" in parts and vocabulary.meaning(name) != "bad" else "bad"
    if last in _GOOD_ENDINGS or parts[-3:] == ("up", "to", "date"):
        return "good"
    if any(map(vocabulary.is_bad, parts)):
        return "bad"
    return "busy" if vocabulary.is_busy(last) and last not in ("warn", "warning") else None


def _beside_ready(entry: Json) -> Finding | None:
    name = entry["type"].casefold()
    if name in _NEEDED_BESIDE_READY:
        if truth(entry.get("status")) is False and not _switched_off(entry):
            return because(entry)
        # Where Ready is about the external thing, Synced is what names the generation.
        return Finding("Current", sources=(entry,)) if name == "synced" and is_true(entry) else None
    if name == "progressing":
        return because(entry) if _progress(entry) in ("stuck", "busy") else None
    return because(entry) if name in _FEARED_BESIDE_READY and is_true(entry) else None


def _alone(entry: Json, summed_up: bool) -> Finding | None:
    """Judge one condition of an object that has no Ready."""
    name = entry["type"].casefold()
    parts = vocabulary.split(entry["type"])
    if name == "progressing":
        return because(entry) if _progress(entry) else None
    if name == "running":
        # Ansible operators keep Running=True, and tell by its reason whether a run is under way.
        if is_true(entry):
            is_ansible = "ansibleResult" in entry or entry.get("message") == "Running reconciliation"
            busy = is_ansible and entry.get("reason") != "Successful"
            return because(entry) if busy else Finding("Current", sources=(entry,))
        return None if summed_up else because(entry)
    polarity = _polarity(entry["type"])
    aside = len(parts) > 1 and not _ASIDES.isdisjoint(parts)
    if polarity is None or (aside and (summed_up or parts[-1] == "available")):
        return None
    if polarity != "good":
        # Some controllers list only what holds, and write no status for it.
        return because(entry) if truth(entry.get("status", True)) else None
    if not is_true(entry):
        return None if _switched_off(entry) else because(entry)
    if parts[-1] in _STEPS:
        return None
    # The condition of a part may be written only when it changes, so its generation can lag for good.
    return Finding("Current", sources=(entry,) if name in SUMMARIES or not summed_up else ())


def _progress(entry: Json) -> Literal["busy", "maybe busy", "stuck"] | None:
    """Read Progressing, which some keep True after a rollout, as Deployments do, and some only during it."""
    reason = text(entry.get("reason"))
    said = vocabulary.meaning(reason)
    if truth(entry.get("status")) is None:
        return "maybe busy"
    if not is_true(entry):
        return "stuck" if said == "bad" and "not" not in vocabulary.split(reason) else None
    last = vocabulary.split(reason)[-1:]
    if last and last[0] in _FINISHED and said != "bad":
        return None
    return "busy" if said in ("busy", "bad") else "maybe busy"


def _switched_off(entry: Json) -> bool:
    return vocabulary.is_switched_off(text(entry.get("reason")))


def _generation(entry: Json) -> int:
    return status.count(entry, "observedGeneration")


def _without_leftovers(conditions: dict[str, Json]) -> list[Json]:
    """Drop the conditions that a newer success has overtaken.

    Those are the ones of an earlier generation, and the earlier entries of a log, in which all stay True.
    """
    newest = max(map(_generation, conditions.values()), default=0)
    entries = [
        entry
        for name, entry in list(conditions.items())[-findings.MOST_READ :]
        if not (name.endswith(_ONCE) and is_true(entry) and 0 < _generation(entry) < newest)
    ]
    successes = [conditions[name] for name in (*SUMMARIES, "running") if is_true(conditions.get(name))]
    if not successes:
        return entries
    generation = max(map(_generation, successes))
    since = max(map(findings.written_at, successes)) if all(map(is_true, entries)) else ""

    def overtaken(entry: Json) -> bool:
        if _polarity(entry["type"]) not in ("bad", "busy"):
            return False
        if own := _generation(entry):
            return own < generation
        lasting = entry["type"].casefold() in ("degraded", "progressing")
        return not lasting and "" < findings.written_at(entry) < since

    return [entry for entry in entries if not overtaken(entry)]
