"""Carry a command through a bad connection or an overloaded API server.

The operator retries whole passes for ever. A command has one run, so its client retries single requests.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from applygate.kube.errors import NOT_SENT, ApiError

_OUTAGE_SECONDS = 30.0
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 1.0
_LATE_SECONDS = 5.0  # how long a request may last beyond the command's timeout
_SLOW_SECONDS = 10.0


class CommandRetries:
    """Decides when a command repeats a request, how long a request may take, and when to slow down."""

    def __init__(self, warn: Callable[[str], None], seconds: float | None = None) -> None:
        """`seconds` is the command's timeout. With 0 or None, no request is cut short."""
        self._warn = warn
        self.deadline = time.time() + seconds if seconds else math.inf
        self._has_had_reply = False
        self._in_outage = False
        self._slow_until = 0.0
        self._one_at_a_time = asyncio.Lock()

    @property
    def is_late(self) -> bool:
        """Whether the command's timeout has passed."""
        return time.time() >= self.deadline

    def limit(self, seconds: float) -> float:
        """Shorten a request's timeout, so that the request ends soon after the command's timeout."""
        return min(seconds, max(self.deadline - time.time(), 0) + _LATE_SECONDS)

    def note_reply(self) -> None:
        """Record that a request has succeeded."""
        self._has_had_reply = True
        self._in_outage = False

    def slow_down(self) -> None:
        """Send requests one at a time for a while, as kubectl always does."""
        self._slow_until = time.monotonic() + _SLOW_SECONDS

    def throttle(self) -> AbstractAsyncContextManager[None]:
        """Return a context that admits one request at a time after `slow_down`, and otherwise all."""
        return self._one_at_a_time if time.monotonic() < self._slow_until else contextlib.nullcontext()

    async def should_repeat(self, error: ApiError, began: float, is_harmless: bool) -> bool:
        """Pause and return True if a failed request is to be sent again.

        `is_harmless` says that the request may reach the server twice.
        """
        lasted = time.monotonic() - began
        # An address that has never answered is probably wrong.
        is_safe = self._has_had_reply if error.reason == NOT_SENT else is_harmless and error.is_lost
        if not is_safe or self.is_late or (self._in_outage and lasted > _OUTAGE_SECONDS):
            return False
        if lasted >= _LONGEST_PAUSE_SECONDS and not self._in_outage:
            self._in_outage = True
            self._warn(f"{error}; trying again")
        await asyncio.sleep(min(_FIRST_PAUSE_SECONDS + lasted, _LONGEST_PAUSE_SECONDS))
        return True
