"""The worker process: reads calls from standard input and answers each, until the input ends.

Each message is a length followed by a pickle. This module imports little, so that a worker starts quickly.
"""

import contextlib
import faulthandler
import mmap
import os
import pickle
import signal
import struct
import sys
from collections.abc import Iterator
from typing import Any

HEADER = struct.Struct("!Q")
OUT_OF_MEMORY = 86  # an exit code
_IS_POSIX = hasattr(signal, "SIGALRM")
TIMED_OUT = -signal.SIGALRM if _IS_POSIX else 1  # how a worker ends when its call takes too long

_PR_SET_PDEATHSIG = 1


def serve(memory: int, parent: int) -> None:
    """Answer calls with at most `memory` bytes, until the input ends or the process `parent` exits."""
    requests = sys.stdin.buffer
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Keep what a function prints out of the replies.
    if _IS_POSIX:
        _set_limits(memory, parent)
    else:  # Windows has no memory limit, and the worker exits when its input ends. The parent handles Ctrl-C.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        while header := requests.read(HEADER.size):
            reply = _answer(requests.read(HEADER.unpack(header)[0]), memory)
            replies.write(HEADER.pack(len(reply)))
            replies.write(reply)
            replies.flush()
            del reply
    except MemoryError:
        os._exit(OUT_OF_MEMORY)


def _set_limits(memory: int, parent: int) -> None:
    """Have this process die with its parent, limit its memory, and let SIGALRM kill it."""
    import resource

    if sys.platform == "linux":
        import ctypes

        # On other systems, a worker whose parent has died exits when its input ends or its call times out.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(0)
    # The default action ends the process, even inside C code that holds the GIL.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file could hold a Secret.
    with contextlib.suppress(ValueError):  # A lower limit is in force, or this is macOS, which has none.
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))


def _answer(request: bytes, memory: int) -> bytes:
    """Run one pickled call, and pickle its result, its error, and whether this worker should be replaced."""
    try:
        # Unpickling imports the function's module, which must not count towards the timeout.
        function, args, timeout = pickle.loads(request)
        with _time_limit(max(timeout, 0.001)):
            result = function(*args)
        return pickle.dumps((result, None, _is_bloated(memory)))
    except MemoryError:
        raise
    except Exception as error:
        return _error_reply(error, _is_bloated(memory))


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Kill this process with TIMED_OUT if the block takes longer, even in C code that holds the GIL."""
    if _IS_POSIX:
        signal.setitimer(signal.ITIMER_REAL, seconds)
    else:
        faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        yield
    finally:
        if _IS_POSIX:
            signal.setitimer(signal.ITIMER_REAL, 0)
        else:
            faulthandler.cancel_dump_traceback_later()


def _is_bloated(memory: int) -> bool:
    """Return whether over half of the memory is in use.

    A heap seldom shrinks, so the next call would lack it.
    """
    with contextlib.suppress(OSError), open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[0]) * mmap.PAGESIZE > memory // 2
    return False


class _PicklableError:
    """Pickles an exception without its constructor, whose parameters may differ from `args`."""

    def __init__(self, error: Exception) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self.error)
        return kind.__new__, (kind, *self.error.args), vars(self.error)


def _error_reply(error: Exception, bloated: bool) -> bytes:
    """Pickle an error in the first form that keeps its message, or else as a RuntimeError."""
    for form in (error, _PicklableError(error)):
        with contextlib.suppress(Exception):
            reply = pickle.dumps((None, form, bloated))
            if str(pickle.loads(reply)[1]) == str(error):
                return reply
    return pickle.dumps((None, RuntimeError(f"{type(error).__name__}: {error}"), bloated))


if __name__ == "__main__":
    serve(int(sys.argv[1]), int(sys.argv[2]))
