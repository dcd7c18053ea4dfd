"""The pause before the next try, for everything that retries."""

import random
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Backoff:
    """A pause that doubles with each failure in a row, from `first` up to `longest` seconds."""

    first: float
    longest: float
    jitter: float = 0.0  # the share that is cut off at random, so that many retries do not come together

    def pause(self, failures: int) -> float:
        """The seconds to wait after this many failures in a row. With none, there is no pause."""
        if failures < 1:
            return 0.0
        full = min(self.first * 2.0 ** min(failures - 1, 32), self.longest)
        return full * random.uniform(1 - self.jitter, 1)
