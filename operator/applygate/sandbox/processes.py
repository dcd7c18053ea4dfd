"""Start child processes that never outlive this process, even when it is killed with SIGKILL.

Each child joins the process group of a guard: a shell that waits for a pipe to close, which only this process
holds open, and then kills its own group. That needs no signal handler, works on macOS as on Linux, and cannot
hit a recycled process id.
"""

import functools
import os
import random
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from applygate.sandbox import programs

Process = subprocess.Popen[bytes]

# Below the ephemeral range, so that no outgoing connection takes a port before its server binds it.
_PORTS = range(20000, 30000)

_guards: dict[Process, Process] = {}  # the guard of each running child
_reserved: set[int] = set()  # ports that this process has handed out
_reserving = threading.Lock()


def spawn(args: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None) -> Process:
    """Start a program that appends its output to `log`. Ctrl-C in the terminal does not reach it."""
    guard = _on_our_exit("kill -s KILL 0")
    try:
        with log.open("ab") as output:
            process = subprocess.Popen(
                args,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=env,
                process_group=guard.pid,
            )
    except BaseException:
        guard.communicate()
        raise
    _guards[process] = guard
    return process


def stop(process: Process, grace: float = 10.0) -> None:
    """End a process and its children: SIGTERM, then SIGKILL after `grace` seconds. Safe to call twice."""
    try:
        if grace > 0:
            process.terminate()
            process.wait(grace)
    except subprocess.TimeoutExpired:
        pass
    finally:
        if guard := _guards.pop(process, None):
            guard.communicate(b"\n")
        process.kill()
        process.wait()


def remove_on_exit(directory: Path) -> Process:
    """Remove a directory when this process ends, or when `communicate()` is called on the result."""
    # The second try is for a file that a dying child wrote during the first.
    return _on_our_exit('rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }', str(directory))


def free_port() -> int:
    """Reserve a free loopback port. No other process of this user gets it here until this process ends."""
    import fcntl  # Windows has none

    with _reserving:
        for port in random.SystemRandom().sample(_PORTS, 500):
            if port in _reserved:
                continue
            try:
                fcntl.lockf(_port_locks(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            _reserved.add(port)
            return port
    raise OSError(f"no free loopback port between {_PORTS.start} and {_PORTS.stop}")


def tail(log: Path, lines: int = 20) -> str:
    """Return the last lines of a log."""
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 16384))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])


@functools.cache
def _port_locks() -> IO[bytes]:
    """Open the file in which a lock on byte N reserves port N."""
    programs.cache().mkdir(parents=True, exist_ok=True)
    return (programs.cache() / "ports.lock").open("ab")


def _on_our_exit(command: str, *args: str) -> Process:
    """Start a shell that runs `command` when this process ends, or when its input gets a line."""
    return subprocess.Popen(
        ["/bin/sh", "-c", f"trap '' HUP INT TERM; read line; {command}", "applygate-guard", *args],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )
