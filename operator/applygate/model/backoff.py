"""Exponential back-off, for everything that retries."""

import random
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Backoff:
    """A pause that doubles with each consecutive failure, from `first` up to `longest` seconds."""

    first: float
    longest: float
    jitter: float = 0.0  # the largest share that is cut off at random, to spread out retries

    def pause(self, failures: int) -> float:
        """Return the seconds to wait after this many consecutive failures, which is 0 for no failure."""
        if failures < 1:
            return 0.0
        full = min(self.first * 2.0 ** min(failures - 1, 32), self.longest)
        return full * random.uniform(1 - self.jitter, 1)
