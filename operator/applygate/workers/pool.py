"""Runs a function in a process that can be killed, with a cap on time and memory.

Workers start on demand, are reused, leave when idle and never outlive their parent. A call that
exceeds a cap or is cancelled costs its worker, and nothing else. One whose worker is killed from outside
is made again, so a function must be safe to repeat.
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
from applygate.workers import child, turns

IDLE_SECONDS = 30.0
# The worker times the call itself. This much longer, we give up on one that never started.
_START_SECONDS = 60.0
_RETRY = Backoff(0.1, 1.0)
_MOST_TRIES = 4
# A process brings these on itself. Any other signal was sent to it.
_CRASHES = {getattr(signal, f"SIG{name}", 0) for name in ("ABRT", "BUS", "FPE", "ILL", "SEGV", "TRAP")}

Result = TypeVar("Result")
Args = TypeVarTuple("Args")


class Exceeded(Exception):
    """The call ran out of time or memory, or crashed its worker."""


class Interrupted(ChildProcessError):
    """Workers were killed from outside, or could not start. The call is not at fault, and may pass later."""


class _Crashed(Exceeded):
    """The worker ended in a way that the call may have caused. It is to blame if that happens again."""


class Pool:
    """A set of worker processes, each of which runs one call at a time."""

    def __init__(self, size: int, memory: int) -> None:
        """Allow `size` workers, each with `memory` bytes of address space, the interpreter's included."""
        self._memory = memory
        self._slots = turns.Turns(size)
        self._workers: set[Process] = set()  # all that are alive, busy or idle
        self._idle: dict[Process, asyncio.TimerHandle] = {}  # each with the timer that will dismiss it
        self._leaving: set[asyncio.Task[object]] = set()  # tasks that wait for killed workers to end
        self._closed = False

    async def run(self, function: Callable[[*Args], Result], *args: *Args, timeout: float) -> Result:
        """Call a function in a worker, and return its result or raise its error. All of these must pickle.

        Raises Exceeded at a limit. Waiting for a worker, or for its start, does not count towards `timeout`.
        Raises Interrupted if several workers in a row are lost through no fault of the call.
        """
        losses = 0
        has_crashed = False
        was_displaced = False
        while True:
            try:
                return await self._call(function, args, timeout, may_displace=not was_displaced)
            except turns.Displaced:
                was_displaced = True
            except _Crashed:
                if has_crashed:
                    raise
                has_crashed = True
            except Interrupted:
                if (losses := losses + 1) == _MOST_TRIES:
                    raise
                await asyncio.sleep(_RETRY.pause(losses))

    async def _call(
        self, function: Callable[..., Result], args: tuple[object, ...], timeout: float, may_displace: bool
    ) -> Result:
        """Wait for a turn, and make the call once."""
        async with self._slots.take(may_displace):
            request = pickle.dumps((function, args, timeout))
            worker = await self._take()
            try:
                result, error, bloated = pickle.loads(await self._exchange(worker, request, timeout))
            except BaseException:
                self._dismiss(worker)
                raise
            if bloated or self._closed:
                self._dismiss(worker)
            else:
                self._idle[worker] = asyncio.get_running_loop().call_later(
                    IDLE_SECONDS, self._dismiss, worker
                )
        if error is not None:
            raise error
        return cast(Result, result)

    async def close(self) -> None:
        """Kill every worker and wait for them to end. Calls that are running, and later ones, fail."""
        self._closed = True
        for worker in list(self._workers):
            self._dismiss(worker)
        while self._leaving:
            await asyncio.wait(self._leaving)

    async def _take(self) -> Process:
        """Take an idle worker, or start one."""
        # The last one used comes first, so that the others reach their idle time.
        while self._idle:
            worker, timer = self._idle.popitem()
            timer.cancel()
            if worker.returncode is None:
                return worker
            self._dismiss(worker)
        if not self._closed:
            try:
                worker = await self._start()
            except OSError as error:
                raise Interrupted(f"a worker process could not start: {error.strerror}") from None
            self._workers.add(worker)
            if not self._closed:
                return worker
            self._dismiss(worker)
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
        # On Windows a crash has the same code, and anyone can send that signal, so the clock must agree.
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

    def _dismiss(self, worker: Process) -> None:
        """Kill a worker, and reap it in the background."""
        if timer := self._idle.pop(worker, None):
            timer.cancel()
        if worker in self._workers:
            self._workers.remove(worker)
            with contextlib.suppress(ProcessLookupError):
                worker.kill()
            task = asyncio.create_task(_reap(worker))
            self._leaving.add(task)
            task.add_done_callback(self._leaving.discard)


async def _reap(worker: Process) -> None:
    """Drain a killed worker's pipes and wait for it.

    A process counts as ended only when its pipes are closed, and half a reply may be in one.
    """
    assert worker.stdin and worker.stdout
    worker.stdin.close()
    with contextlib.suppress(RuntimeError):  # The caller is still reading it.
        await worker.stdout.read()
    await worker.wait()
