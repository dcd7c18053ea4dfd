"""Naming releases, and `status.history`, which lists them newest first. Pure."""

import hashlib
from collections.abc import Iterable, Sequence

import orjson

from applygate.model import text, times
from applygate.model.objects import Json
from applygate.model.results import present

LEAST_LISTED = 5
# A release keeps the rules that it began under, so that upgrading the operator changes no object.
RULES_VERSION = 1
MESSAGE_BYTES = 512
CAUSE_BYTES = 256


def digest(revision: str | None, target_namespace: str | None, bodies: Iterable[Json]) -> str:
    """The hash that names a release. It is stored: computed any other way, it would rerun every migration."""
    hashed = hashlib.sha256(orjson.dumps([revision, target_namespace]))
    for body in bodies:
        hashed.update(orjson.dumps(body, option=orjson.OPT_SORT_KEYS))
    return hashed.hexdigest()[:16]


def begin(
    history: Sequence[Json], revision: str | None, digest: str | None, now: float, keep: int = 0
) -> list[Json]:
    """The history with this release at its head. No digest means that it did not render.

    `keep` is the number of releases to store, each of which needs its entry.
    """
    head = history[0] if history else {}
    same_revision = bool(head) and head.get("revision") == revision
    if same_revision and digest in (None, head.get("digest")):
        return list(history)
    if same_revision and "digest" not in head:
        return [head | {"digest": digest, "rulesVersion": RULES_VERSION}, *history[1:]]
    new = {"number": head.get("number", 0) + 1, "revision": revision, "digest": digest}
    whole = [
        present(new) | {"time": times.stamp(now), "outcome": "Progressing", "rulesVersion": RULES_VERSION}
    ]
    whole += (
        each | {"outcome": "Superseded"} if each["outcome"] == "Progressing" else each for each in history
    )
    needed = indispensable(whole) if keep else set()
    return [each for at, each in enumerate(whole) if at < max(keep, LEAST_LISTED) or each["number"] in needed]


def has_current_rules(history: Sequence[Json]) -> bool:
    """Whether the latest release began under today's rules on ownership, pruning, hooks and marks."""
    return not history or history[0].get("rulesVersion", 0) >= RULES_VERSION


def with_head(history: Sequence[Json], changes: Json) -> list[Json]:
    """The history with these fields of its head changed. None removes one."""
    return [present(history[0] | changes), *history[1:]]


def with_event(history: Sequence[Json], event: str | None) -> list[Json]:
    """The history with the event of the release at its head, if that has just been planned."""
    return with_head(history, {"event": event}) if event else list(history)


def with_change_cause(history: Sequence[Json], cause: str | None) -> list[Json]:
    """The history with the set's `kubernetes.io/change-cause` at its head.

    People annotate before or after they apply, so a head that has no cause of its own yet still takes one.
    """
    own = history[0].get("changeCause") not in (None, *(each.get("changeCause") for each in history[1:2]))
    if own or not cause:
        return list(history)
    return with_head(history, {"changeCause": text.shorten(cause, CAUSE_BYTES)})


def conclude(history: Sequence[Json], ready: bool, stalled: bool, why: str = "") -> list[Json]:
    """The history with its head's outcome up to date. A release that was Ready once stays Succeeded."""
    if not history or (history[0]["outcome"] == "Succeeded" and not ready):
        return list(history)
    if ready:
        return with_head(
            history, {"outcome": "Succeeded", "message": None, "wrote": None, "rolledBackTo": None}
        )
    message = text.shorten(why, MESSAGE_BYTES) if stalled and why else None
    return with_head(history, {"outcome": "Failed" if stalled else "Progressing", "message": message})


def has_succeeded(history: Sequence[Json]) -> bool:
    """Whether the latest release has been Ready, and has not been rolled back since."""
    return bool(history) and history[0]["outcome"] == "Succeeded" and "rolledBackTo" not in history[0]


def find(history: Sequence[Json], number: int | None) -> Json | None:
    """The entry of the release with this number."""
    return next((each for each in history if each["number"] == number), None)


def last_good(history: Sequence[Json]) -> Json | None:
    """The newest release that succeeded. One that was rolled back gives way to what it was rolled back to."""
    for each in history:
        if "rolledBackTo" in each:
            return find(history, each["rolledBackTo"])
        if each["outcome"] == "Succeeded":
            return each
    return None


def running(history: Sequence[Json]) -> Json | None:
    """The good release that the live objects are, or None if a later one has written to them."""
    last = _last_applied(history)
    return None if last is None or last.get("wrote") else last_good(history)


def indispensable(history: Sequence[Json]) -> set[int]:
    """The numbers of the releases that no trimming may take: what runs, and the last good one."""
    last = _last_applied(history)
    marker = next(
        (each for each in history if "rolledBackTo" in each or each["outcome"] == "Succeeded"), None
    )
    return {each["number"] for each in (last, marker, last_good(history)) if each}


def _last_applied(history: Sequence[Json]) -> Json | None:
    applied = (
        each for each in history if each.keys() & {"wrote", "rolledBackTo"} or each["outcome"] == "Succeeded"
    )
    return next(applied, None)


def title(entry: Json) -> str:
    """A release as messages name it."""
    return (
        f"revision {entry['revision']} (release {entry['number']})"
        if entry.get("revision")
        else f"release {entry['number']}"
    )


def release(history: Sequence[Json]) -> str:
    """The latest release as `DIGEST.NUMBER`. A return to earlier content gets a new number."""
    return f"{history[0]['digest']}.{history[0]['number']}"


def has_run(mark: str | None, wanted: Sequence[str]) -> bool:
    """Whether a Job with this `HASH.NUMBER` mark is the run of the release that has the `wanted` marks.

    A set that has lost its status counts from 1 again, and must not take that for a new release.
    """
    renumbered = (mark or "").partition(".")[0] + ".1"
    return mark in wanted or renumbered in wanted
