"""Tells what a controller's word means, whether it is written as CamelCase, UPPER, snake_case or prose."""

import functools
import re
from typing import Literal

# "bad" and "busy" both wait. They differ in which conditions may be left over from an earlier state.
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
_BAD = wordset(
    "abnormal aborted backoff blocked broken canceled cancelled cannot conflict conflicted crash crashed "
    "critical dead degraded deleted denied disconnected down err error errored errors exceeded exhausted "
    "expired fail failed failing failure failures fatal faulted forbidden incompatible insufficient "
    "invalid lost "
    "misconfigured mismatch missing notready offline orphan orphaned outofsync red refused rejected "
    "stalled stuck terminated timedout timeout unable unauthorized unavailable unhealthy "
    "unreachable unready unrecoverable unresolved unschedulable unsuccessful unsupported"
)
_BUSY = wordset(
    "applying awaiting bootstrapping building configuring creating deleting deploying draining inactive "
    "incomplete init initial initialising initializing inprogress installing migrating new outdated partial "
    "partially paused pending preparing processing progress progressing provisioning queued reconciling "
    "recovering requested restarting restoring retry retrying rolling scaling scheduling starting stopped "
    "stopping submitted suspended syncing terminating unknown updating upgrading wait waiting warn warning "
    "yellow"
)
# Words in -ing that name a steady state, or a thing.
_STEADY = wordset(
    "accepting archiving billing binding existing forwarding listening logging mapping mirroring monitoring "
    "networking operating peering ping receiving replicating routing running serving setting streaming "
    "string tracing watching working"
)
_SWITCHED_OFF = ("disabled", "notapplicable", "notconfigured", "notenabled", "notneeded", "notrequired")
_NEGATIONS = wordset("no non not out without")


def split(phrase: str) -> tuple[str, ...]:
    """Return the words at the start of a phrase, in lower case."""
    return _split(phrase[:_LONGEST])


@functools.lru_cache(maxsize=2048)
def _split(phrase: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(phrase))


def meaning(phrase: str, guess: bool = True) -> Meaning | None:
    """Tell what a phase or a reason says. The worst word counts, and None means that no word is known.

    With `guess`, an unknown word in -ing is taken for work under way.
    """
    parts = split(phrase)
    found: set[Meaning] = set()
    negated = False
    for word in ("uptodate",) if parts[-3:] == ("up", "to", "date") and "not" not in parts else parts:
        if word in _NEGATIONS:
            negated = True
        elif word in _BAD:
            found.add("good" if negated else "bad")  # as in NoErrors
            negated = False
        elif word in _BUSY:
            found.add("busy")
        elif word in _GOOD:
            found.add("bad" if negated else "good")
            negated = False
        elif guess and word.endswith("ing") and word not in _STEADY and parts[-1] not in _GOOD:
            found.add("busy")  # Before a good word, as in CloningComplete, it is only the subject.
    if negated and ("not" in parts or "out" in parts):
        found.add("bad")  # as in NotFound and OutOfSync
    return "bad" if "bad" in found else "busy" if "busy" in found else "good" if found else None


def is_switched_off(phrase: str) -> bool:
    """Whether a reason or a phase says that a part is not meant to work."""
    return "".join(split(phrase)).endswith(_SWITCHED_OFF)


def is_bad(word: str) -> bool:
    """Whether one word, in lower case, names a fault."""
    return word in _BAD


def is_busy(word: str) -> bool:
    """Whether one word, in lower case, names work under way or a halt."""
    return word in _BUSY
