"""Classify a phase or a reason as good, busy or bad by its words, in CamelCase, snake_case or prose."""

import functools
import re
from typing import Literal

# Both "bad" and "busy" give InProgress. They differ in which conditions may be left from an earlier state.
Meaning = Literal["good", "busy", "bad"]

_LONGEST = 120
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def wordset(spaced: str) -> frozenset[str]:
    """Return the words of a text as a set."""
    return frozenset(spaced.split())


_GOOD = wordset(
    "accepted active admitted applied approved attached available bound complete completed configured "
    "connected created current deployed done enabled established exists finished green healthy idle "
    "installed insync issued live normal ok online operational passed programmed provisioned published "
    "ready reconciled registered resolved running serving stable succeed succeeded success successful "
    "successfully synced synchronized up updated uptodate valid validated verified"
)
BAD = wordset(
    "abnormal aborted back backoff blocked broken canceled cancelled cannot conflict conflicted corrupt "
    "corrupted crash crashed critical dead degraded deleted denied disconnected down err error errored "
    "errors evicted exceeded exhausted expired fail failed failing failure failures fatal faulted forbidden "
    "inadmissible incompatible insufficient invalid killed lost misconfigured mismatch missing notready "
    "offline orphan orphaned outofsync red refused rejected stalled stuck terminated timedout timeout unable "
    "unauthorized unavailable unhealthy unreachable unready unrecoverable unresolved unsatisfied "
    "unschedulable unstable unsuccessful unsupported unsynced"
)
BUSY = wordset(
    "applying awaiting bootstrapping building configuring creating deleting deploying draining inactive "
    "incomplete init initial initialising initializing inprogress inqueue installing migrating new outdated "
    "partial partially paused pending preparing processing progress progressing provisioning queued "
    "reconciling recovering requested restarting restoring retry retrying rolling scaling scheduling "
    "starting stopped stopping submitted suspended syncing terminating uninitialized unknown unprovisioned "
    "updating upgrading wait waiting warn warning yellow"
)
# Words ending in -ing that name a steady state or a thing, and not work in progress.
_STEADY = wordset(
    "accepting archiving billing binding existing forwarding listening logging mapping mirroring monitoring "
    "networking operating peering ping receiving replicating routing running serving setting streaming "
    "string tracing watching working"
)
# The last words of the states of a job that has only begun, and of one that has ended well.
_UNDER_WAY = wordset(
    "accepted active admitted approved assigned created initialized launched prepared running scheduled "
    "started validated"
)
_FINISHED = wordset("complete completed done finished passed succeed succeeded success successful")
_SWITCHED_OFF = ("disabled", "notapplicable", "notconfigured", "notenabled", "notneeded", "notrequired")
_NEGATIONS = wordset("no non not out without")


def split(phrase: str) -> tuple[str, ...]:
    """Return the words at the start of a phrase, in lower case."""
    return _split(phrase[:_LONGEST])


@functools.lru_cache(maxsize=2048)
def _split(phrase: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(phrase))


def meaning(phrase: str, guess: bool = True) -> Meaning | None:
    """Classify a phase or a reason by its worst word, or return None if no word is known.

    With `guess`, an unknown word that ends in -ing is taken for work in progress.
    """
    parts = split(phrase)
    found: set[Meaning] = set()
    negated = False
    is_up_to_date = parts[-3:] == ("up", "to", "date") and "not" not in parts
    for word in ("uptodate",) if is_up_to_date else parts:
        if word in _NEGATIONS:
            negated = True
        elif word in BAD:
            found.add("good" if negated else "bad")  # as in NoErrors
            negated = False
        elif word in BUSY:
            found.add("busy")
        elif word in _GOOD:
            found.add("bad" if negated else "good")
            negated = False
        elif guess and word.endswith("ing") and word not in _STEADY and parts[-1] not in _GOOD:
            found.add("busy")  # but before a good word, as in CloningComplete, it is a noun
    if negated and ("not" in parts or "out" in parts):
        found.add("bad")  # as in NotFound and OutOfSync
    if "bad" in found:
        return "bad"
    if "busy" in found:
        return "busy"
    return "good" if found else None


def is_under_way(phrase: str) -> bool:
    """Return whether a phase, if it is a job's, says that the job has only begun."""
    return not _UNDER_WAY.isdisjoint(split(phrase)[-1:])


def is_finished(phrase: str) -> bool:
    """Return whether a phase says that some work has ended well."""
    return not _FINISHED.isdisjoint(split(phrase)) and meaning(phrase) == "good"


def is_switched_off(phrase: str) -> bool:
    """Return whether a reason or a phase says that a component is disabled on purpose."""
    return "".join(split(phrase)).endswith(_SWITCHED_OFF)
