"""Runs the steps of the tour: each command is shown, really run against the sandbox, and checked."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from applygate.cli import exits, terminal
from applygate.sandbox.plane import ControlPlane

_PACKAGE = Path(__file__).resolve().parents[2]
_TEXT_WIDTH = 100
_READING_SECONDS = 1.5


def examples() -> Path:
    """Return the folder of examples: in the package when it is installed, or at the top of a checkout."""
    return _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent.parent / "examples"


@dataclass(frozen=True)
class Stage:
    """What the tour's script can do: print headings and explanations, run commands, and wait."""

    directory: Path  # the working directory, with a copy of the examples
    # Runs our own command in this process, which saves a second's imports each time.
    applygate: Callable[[list[str]], int]

    def chapter(self, title: str) -> None:
        """Print a heading."""
        terminal.show([[], [], [(title, "bold")], [("=" * len(title), "bold")]])

    def tell(self, words: str) -> None:
        """Print an explanation, and on a terminal, pause for it to be read."""
        room = min(terminal.width() or _TEXT_WIDTH, _TEXT_WIDTH)
        terminal.show([[], *terminal.lines(terminal.wrap(words, room), "cyan")])
        if terminal.is_live(sys.stdout):
            time.sleep(_READING_SECONDS)

    def run(self, command: str, expect: int = 0) -> None:
        """Show a command and run it. Raises Trouble unless its exit code is `expect`."""
        terminal.show([[], [("$ ", "dim"), (command, "bold")]])
        program, *arguments = shlex.split(command)
        if program == "applygate":
            with contextlib.redirect_stderr(sys.stdout):  # an error that the tour expects is part of the show
                code = self.applygate(arguments)
        else:
            code = self._shell(command, show=True)
        if code == exits.INTERRUPTED:
            raise KeyboardInterrupt
        if code == exits.PIPE_CLOSED:
            raise BrokenPipeError
        if code != expect:
            raise exits.Trouble(f"the tour expected exit code {expect}, not {code}, from: {command}")

    def until(self, subject: str, condition: str) -> None:
        """Wait silently for a condition, so that the cluster catches up as it would while a person types."""
        if self._shell(f"kubectl wait {subject} --for={shlex.quote(condition)} --timeout=2m", show=False):
            raise exits.Trouble(f"the tour waited in vain for {subject} to meet {condition}")

    def _shell(self, command: str, show: bool) -> int:
        """Run a shell command and return its exit code. Its output is printed if `show`, or if it fails."""
        # `exec`, so that the process that is killed when we are interrupted is the program itself.
        done = subprocess.run(
            f"exec {command}",
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if show or done.returncode:
            terminal.show(terminal.lines(done.stdout.decode(errors="replace").splitlines()))
        return done.returncode


@contextlib.contextmanager
def on(plane: ControlPlane, applygate: Callable[[list[str]], int]) -> Iterator[Stage]:
    """Yield a Stage in a copy of the examples, with an environment that knows no cluster but the sandbox."""
    directory = plane.directory / "tour"
    before = dict(os.environ)
    shutil.copytree(examples(), directory / "examples", copy_function=shutil.copyfile)
    _set_environment(plane.env)
    try:
        with contextlib.chdir(directory):
            yield Stage(directory, applygate)
    finally:
        _set_environment(before)


def _set_environment(environment: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
