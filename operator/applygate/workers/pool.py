"""A pool of worker processes, with limits on the time and memory of each call.

Workers start on demand, are reused, exit when idle and never outlive their parent. If a call exceeds a limit
or is cancelled, only its own worker is killed. If something else kills a worker, the call is repeated, so
functions must be safe to repeat.
"""

import asyncio
import contextlib
import os
import pickle
import signal
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple, cast

from applygate.model.backoff import Backoff
from applygate.workers import child, scheduler

IDLE_SECONDS = 30.0
# A worker enforces the timeout itself. After this much more time, we assume that it never started.
_START_SECONDS = 60.0
_RETRY = Backoff(0.1, 1.0)
_MOST_TRIES = 4
# These signals mean that the process crashed. Any other signal came from outside.
_CRASHES = {getattr(signal, f"SIG{name}", 0) for name in ("ABRT", "BUS", "FPE", "ILL", "SEGV", "TRAP")}

T = TypeVar("T")
Args = TypeVarTuple("Args")


class Exceeded(Exception):
    """The call ran out of time or memory, or crashed its worker."""


class Interrupted(ChildProcessError):
    """Workers were killed from outside, or could not start. The call is not at fault, and may be retried."""


class _Crashed(Exceeded):
    """The worker crashed. The call is retried once, and is blamed if the next worker crashes too."""


class Pool:
    """A set of worker processes, each of which runs one call at a time."""

    def __init__(self, size: int, memory: int) -> None:
        """Allow `size` workers, each with `memory` bytes of address space, the interpreter's included."""
        self._memory = memory
        self._scheduler = scheduler.TenantScheduler(size)
        self._workers: set[Process] = set()  # all that are alive, busy or idle
        self._idle: dict[Process, asyncio.TimerHandle] = {}  # each with the timer that will stop it
        self._reapers: set[asyncio.Task[object]] = set()  # tasks that wait for killed workers to end
        self._closed = False

    async def run(self, function: Callable[[*Args], T], *args: *Args, timeout: float) -> T:
        """Call a function in a worker, and return its result or raise its error. All of these must pickle.

        Raises Exceeded at a limit. Waiting for a worker, or for its start, does not count towards `timeout`.
        Raises Interrupted if several workers in a row are lost through no fault of the call.
        """
        losses = 0
        has_crashed = False
        was_preempted = False
        while True:
            try:
                return await self._call(function, args, timeout, may_preempt=not was_preempted)
            except scheduler.Preempted:
                was_preempted = True
            except _Crashed:
                if has_crashed:
                    raise
                has_crashed = True
            except Interrupted:
                if (losses := losses + 1) == _MOST_TRIES:
                    raise
                await asyncio.sleep(_RETRY.pause(losses))

    async def _call(
        self, function: Callable[..., T], args: tuple[object, ...], timeout: float, may_preempt: bool
    ) -> T:
        """Wait for a free worker, and make the call once."""
        async with self._scheduler.take(may_preempt):
            request = pickle.dumps((function, args, timeout))
            worker = await self._take()
            try:
                result, error, bloated = pickle.loads(await self._exchange(worker, request, timeout))
            except BaseException:
                self._kill(worker)
                raise
            if bloated or self._closed:
                self._kill(worker)
            else:
                self._idle[worker] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._kill, worker)
        if error is not None:
            raise error
        return cast(T, result)

    async def close(self) -> None:
        """Kill every worker and wait for them to end. Calls that are running, and later ones, fail."""
        self._closed = True
        for worker in list(self._workers):
            self._kill(worker)
        while self._reapers:
            await asyncio.wait(self._reapers)

    async def _take(self) -> Process:
        """Take an idle worker, or start one."""
        # Prefer the worker that was used last, so that the others stay idle and exit.
        while self._idle:
            worker, timer = self._idle.popitem()
            timer.cancel()
            if worker.returncode is None:
                return worker
            self._kill(worker)
        if not self._closed:
            try:
                worker = await self._start()
            except OSError as error:
                raise Interrupted(f"a worker process could not start: {error.strerror}") from None
            self._workers.add(worker)
            if not self._closed:
                return worker
            self._kill(worker)
        raise RuntimeError("the pool is closed")

    async def _start(self) -> Process:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-B", "-P", "-m", child.__name__, str(self._memory), str(os.getpid())),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent, which then stops its workers in order.
        )

    async def _exchange(self, worker: Process, request: bytes, timeout: float) -> bytes:
        """Send a call and read its reply. If the worker dies instead, raise the cause."""
        assert worker.stdin and worker.stdout
        began = time.monotonic()
        try:
            async with asyncio.timeout(timeout + _START_SECONDS):
                # uvloop raises RuntimeError for a write to a closed pipe.
                with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError, RuntimeError):
                    worker.stdin.write(child.HEADER.pack(len(request)))
                    worker.stdin.write(request)
                    (length,) = child.HEADER.unpack(await worker.stdout.readexactly(child.HEADER.size))
                    return await worker.stdout.readexactly(length)
                code = await worker.wait()
        except TimeoutError:
            raise Interrupted("a worker process did not answer") from None
        if self._closed:
            raise RuntimeError("the pool is closed")
        # On Windows a crash has the same exit code, and anyone can send SIGALRM, so check the clock too.
        if code == child.TIMED_OUT and time.monotonic() - began >= timeout:
            raise Exceeded(f"exceeded the time limit of {timeout:g} s")
        limit = f"the memory limit of {self._memory / 2**20:g} MiB"
        if code == child.OUT_OF_MEMORY:
            raise Exceeded(f"exceeded {limit}")
        if code < 0 and -code not in _CRASHES:
            raise Interrupted(f"a worker process was killed (signal {-code}), as when memory is short")
        # C and C++ code aborts where Python would raise MemoryError.
        ending = f"signal {-code}" if code < 0 else f"exit code {code}"
        raise _Crashed(f"the worker died ({ending}), most likely at {limit}")

    def _kill(self, worker: Process) -> None:
        """Kill a worker, and reap it in the background."""
        if timer := self._idle.pop(worker, None):
            timer.cancel()
        if worker in self._workers:
            self._workers.remove(worker)
            with contextlib.suppress(ProcessLookupError):
                worker.kill()
            task = asyncio.create_task(_reap(worker))
            self._reapers.add(task)
            task.add_done_callback(self._reapers.discard)


async def _reap(worker: Process) -> None:
    """Drain a killed worker's pipes and wait for it to exit.

    asyncio waits until the pipes are closed, and they may still hold half a reply.
    """
    assert worker.stdin and worker.stdout
    worker.stdin.close()
    with contextlib.suppress(RuntimeError):  # The caller is still reading it.
        await worker.stdout.read()
    await worker.wait()
