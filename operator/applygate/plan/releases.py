"""Naming releases, and `status.history`: the last five, newest first. Pure."""

import hashlib
from collections.abc import Iterable, Sequence

import orjson

from applygate.model import times
from applygate.model.objects import Json
from applygate.model.results import present

_KEPT = 5


def digest(revision: str | None, target_namespace: str | None, bodies: Iterable[Json]) -> str:
    """The hash that names a release. It is stored: computed any other way, it would rerun every migration."""
    hashed = hashlib.sha256(orjson.dumps([revision, target_namespace]))
    for body in bodies:
        hashed.update(orjson.dumps(body, option=orjson.OPT_SORT_KEYS))
    return hashed.hexdigest()[:16]


def begin(history: Sequence[Json], revision: str | None, digest: str | None, now: float) -> list[Json]:
    """The history with this release at its head. No digest means that it did not render."""
    head = history[0] if history else {}
    same_revision = bool(head) and head.get("revision") == revision
    if same_revision and digest in (None, head.get("digest")):
        return list(history)
    if same_revision and "digest" not in head:
        return [head | {"digest": digest}, *history[1:]]
    new = {"number": head.get("number", 0) + 1, "revision": revision, "digest": digest}
    earlier = [
        each | {"outcome": "Superseded"} if each["outcome"] == "Progressing" else each for each in history
    ]
    return [present(new) | {"time": times.stamp(now), "outcome": "Progressing"}, *earlier][:_KEPT]


def conclude(history: Sequence[Json], ready: bool, stalled: bool) -> list[Json]:
    """The history with its head's outcome up to date. A release that was Ready once stays Succeeded."""
    if not history or history[0]["outcome"] == "Succeeded":
        return list(history)
    outcome = "Succeeded" if ready else "Failed" if stalled else "Progressing"
    return [history[0] | {"outcome": outcome}, *history[1:]]


def release(history: Sequence[Json]) -> str:
    """The latest release as `DIGEST.NUMBER`. A return to earlier content gets a new number."""
    return f"{history[0]['digest']}.{history[0]['number']}"


def has_run(stamp: str | None, wanted: str) -> bool:
    """Whether a Job that is marked with the release `stamp` is the run of the release `wanted`.

    A set that has lost its status counts from 1 again, and must not take that for a new release.
    """
    digest, _, number = wanted.partition(".")
    return stamp == wanted or (number == "1" and (stamp or "").partition(".")[0] == digest)
