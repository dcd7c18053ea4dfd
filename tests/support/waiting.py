"""Wait for a condition instead of sleeping."""

import time


def until(condition, seconds=45, say=None, longest_pause=0.2):
    """Poll until the condition returns a true value, and return that value. `say` explains a timeout."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"not true after {seconds} s" + (f": {say()}" if say else ""))
        time.sleep(pause)
        pause = min(pause * 1.3, longest_pause)
    return result
