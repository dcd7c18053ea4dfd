"""Parses and formats Kubernetes' durations and timestamps."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

Clock = Callable[[], float]  # returns the seconds since the epoch, like time.time

DURATION = r"^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def seconds(duration: str) -> float:
    """Convert a duration such as `1h30m` to seconds. Raises ValueError for any other text."""
    if not re.fullmatch(DURATION, duration):
        raise ValueError(f"{duration!r} is not a duration such as 30s, 10m or 1h30m")
    return sum(float(count) * _UNITS[unit] for count, unit in re.findall(r"([0-9.]+)(ms|s|m|h)", duration))


def stamp(moment: float) -> str:
    """Format seconds since the epoch as an RFC 3339 timestamp in UTC, in whole seconds."""
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def micro_stamp(moment: float) -> str:
    """Format a timestamp with microseconds, for a timer that would end early after a restart with whole
    seconds.
    """
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def parse(text: str | None) -> float | None:
    """Convert a timestamp to seconds since the epoch, or return None for an empty value."""
    return datetime.fromisoformat(text).timestamp() if text else None


def earliest(*moments: float | None) -> float | None:
    """Return the earliest of the moments that are not None, or None if there is none."""
    return min((moment for moment in moments if moment is not None), default=None)
