"""Tell whether a status that names no generation was written before the object's spec last changed.

Such a status is old from the change of the spec until the field manager that wrote its verdict changes more
than timestamps. Two sources show that: successive versions of the object, and the times in `managedFields`.
The times need no memory, but they count whole seconds, and a ticking timestamp moves them too.
"""

import collections
import contextlib
import re
from typing import Any, NamedTuple

import orjson

from applygate.checks import health, status
from applygate.model import managers, names, objects, times
from applygate.model.objects import Json, dig

_MOST_REMEMBERED = 50_000
_NOT_SPEC = ("apiVersion", "kind", "metadata", "status")
# A date, a time of day, or the time since 1970 in any unit from seconds to nanoseconds.
_TIMESTAMP = re.compile(
    rb"\d{4}-\d\d-\d\dT?|\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?|\b[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b"
)
# After the timestamps are cut out: a field that held nothing else, or a comma.
_LEFTOVER = re.compile(rb'"[^"]*":(?:" ?"|null)?(?=[,}])|,')


class Fingerprint(NamedTuple):
    """What is compared between two versions of an object whose status names no generation."""

    uid: str
    version: int  # the resourceVersion
    spec: str  # a hash of everything but the metadata and the status
    status: str  # a hash of the status that the writer of the verdict owns, without timestamps
    spec_time: float  # by when the spec was last written, according to managedFields
    is_old: bool  # managedFields show that the spec was written after the status
    has_echo: bool  # the controller has seen this spec, so the status is old only until it can have followed


def fingerprint(body: Json) -> Fingerprint | None:
    """Return an object's fingerprint, or None if it has no status or can show a stale status by itself."""
    if not health.lacks_observed_generation(body):
        return None
    writers = _verdict_writers(body)
    owned = body["status"]
    if writers and not health.has_large_status(body):
        owned = managers.extract(managers.union(each["fieldsV1"]["f:status"] for each in writers), owned)
    spec_time = written_at(body)
    status_time = _latest(writers)
    has_changed = status.count(body, "metadata", "generation") > 1
    return Fingerprint(
        uid=body["metadata"].get("uid", ""),
        version=objects.resource_version(body),
        spec=names.short_hash(_packed({key: each for key, each in body.items() if key not in _NOT_SPEC})),
        status=names.short_hash(_LEFTOVER.sub(b"", _TIMESTAMP.sub(b"", _packed(owned)))),
        spec_time=spec_time + 1,  # the times are rounded down
        is_old=has_changed and status_time is not None and spec_time > status_time,
        has_echo=health.has_early_echo(body),
    )


def written_at(body: Json) -> float:
    """Return when an object's spec was last written, or else when the object was created, to the second."""
    created = {"time": dig(body, "metadata", "creationTimestamp")}
    return _latest(list(filter(_owns_spec, managers.entries(body)))) or _latest([created]) or 0.0


def _packed(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def _verdict_writers(body: Json) -> list[Json]:
    """Return the managedFields entries that own the Ready condition, or else any verdict, or any status."""
    writers = [each for each in managers.entries(body) if dig(each, "fieldsV1", "f:status") is not None]

    def owning(*paths: tuple[str, ...]) -> list[Json]:
        return [
            each
            for each in writers
            if any(dig(each, "fieldsV1", "f:status", *path) is not None for path in paths)
        ]

    of_ready = owning(("f:conditions", 'k:{"type":"Ready"}'))
    return of_ready or owning(*((f"f:{name}",) for name in status.VERDICT_FIELDS)) or writers


def _owns_spec(entry: Json) -> bool:
    return any(key.removeprefix("f:") not in _NOT_SPEC for key in entry.get("fieldsV1") or ())


def _latest(entries: list[Json]) -> float | None:
    with contextlib.suppress(ValueError):
        return max(filter(None, (times.parse(each.get("time")) for each in entries)), default=None)
    return None


class _Seen(NamedTuple):
    latest: Fingerprint
    old_since: float | None  # None unless the status is known to be old
    is_answered: bool = False  # the status has changed while the spec was as it is now
    was_old: tuple[str, float] | None = None  # the old status that the answer replaced, and its `old_since`


class StatusAges:
    """Remembers the last fingerprint of each object, to notice a spec that changes while the status stays."""

    def __init__(self) -> None:
        self._seen: collections.OrderedDict[str, _Seen] = collections.OrderedDict()  # by UID

    def old_since(self, found: Fingerprint | None, now: float, recorded: str = "") -> float | None:
        """Take in one version of an object, and return since when its status is old, or None if it is not.

        `recorded` is the `status` of the fingerprint that an apply left when it changed the spec.
        """
        if found is None:
            return None
        since = self._take_in(found, now, recorded)
        has_settled = since is not None and found.has_echo and now >= since + health.AFTER_ECHO_SECONDS
        return None if has_settled else since

    def _take_in(self, found: Fingerprint, now: float, recorded: str) -> float | None:
        changed_at = min(now, found.spec_time)
        by_times = _Seen(found, changed_at if found.is_old else None)
        seen = self._seen.get(found.uid, by_times)
        same_spec = found.spec == seen.latest.spec
        same_status = found.status == seen.latest.status
        if found.version < seen.latest.version:  # a watch is replaying what a read has already passed
            if same_spec and seen.was_old and seen.was_old[0] == found.status and not same_status:
                return seen.was_old[1]
            return seen.old_since if same_spec and same_status else by_times.old_since
        if same_spec and same_status:
            seen = seen._replace(latest=found)
        elif same_spec:
            was_old = seen.was_old if seen.old_since is None else (seen.latest.status, seen.old_since)
            seen = _Seen(found, None, is_answered=True, was_old=was_old)
        else:  # if both have changed, only the times can tell which came first
            seen = _Seen(found, now) if same_status or found.has_echo else by_times
        if recorded == found.status and seen.old_since is None and not seen.is_answered:
            seen = _Seen(found, changed_at)
        self._seen[found.uid] = seen
        self._seen.move_to_end(found.uid)
        if len(self._seen) > _MOST_REMEMBERED:
            self._seen.popitem(last=False)
        return seen.old_since
