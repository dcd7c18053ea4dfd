"""The tour of `applygate demo`. Each command is printed, run against the sandbox, and checked."""

import contextlib
import os
import shlex
import shutil
import signal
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

_WAIT = "--timeout 2m"
_READY_REASON = 'jsonpath={.status.conditions[?(@.type=="Ready")].reason}'


def examples() -> Path:
    """Return the folder of examples: in the package when it is installed, or at the top of a checkout."""
    return _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent.parent / "examples"


@dataclass(frozen=True)
class Console:
    """Print the tour's headings and explanations, and run its commands."""

    directory: Path  # the working directory, with a copy of the examples
    # Runs an applygate command in this process, which saves a second of imports each time.
    applygate: Callable[[list[str]], int]

    def chapter(self, title: str) -> None:
        """Print a heading."""
        terminal.show([[], [], [(title, "bold")], [("=" * len(title), "bold")]])

    def explain(self, words: str) -> None:
        """Print an explanation and, on a terminal, pause so that it can be read."""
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

    def wait_for(self, subject: str, condition: str) -> None:
        """Wait silently for a condition, in the time that a person would need to type the next command."""
        if self._shell(f"kubectl wait {subject} --for={shlex.quote(condition)} --timeout=2m", show=False):
            raise exits.Trouble(f"the tour waited in vain for {subject} to meet {condition}")

    def _shell(self, command: str, show: bool) -> int:
        """Run a shell command and return its exit code. Its output is printed if `show`, or if it fails."""
        # With `exec`, an interrupt kills the program itself and not only its shell.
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
def open_console(plane: ControlPlane, applygate: Callable[[list[str]], int]) -> Iterator[Console]:
    """Yield a Console that works in a copy of the examples, and can reach no cluster but the sandbox."""
    directory = plane.directory / "tour"
    before = dict(os.environ)
    shutil.copytree(examples(), directory / "examples", copy_function=shutil.copyfile)
    _set_environment(plane.env)
    try:
        with contextlib.chdir(directory):
            yield Console(directory, applygate)
    finally:
        _set_environment(before)


def _set_environment(environment: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)


def run(console: Console) -> None:
    """Run the five chapters of the tour."""
    console.explain(
        "Every command below really runs, against a real API server and Kubernetes' own controllers. "
        "Only the kubelet is a stand-in: it starts no container, and marks Pods ready, done or failed."
    )
    for chapter in (_healthy, _apply_error, _gate, _release, _rollback):
        chapter(console)


def _healthy(console: Console) -> None:
    console.chapter("1/5  A set that becomes healthy")
    console.explain(
        "A ManifestSet holds plain manifests. The operator applies them, and watches their health."
    )
    console.run("kubectl apply -f examples/healthy.yaml")
    console.run(f"applygate wait mset/hello {_WAIT}")


def _apply_error(console: Console) -> None:
    console.chapter("2/5  An error that stays in sight")
    console.explain("This set's Service has no ports. The wait fails at once, in the API server's own words.")
    console.run("kubectl apply -f examples/service-without-ports.yaml")
    console.run(f"applygate wait mset/cassandra {_WAIT}", expect=exits.NO)
    console.wait_for("mset/cassandra", "jsonpath={.status.summary.healthy}=1")
    console.explain("The StatefulSet beside it has turned healthy, and the error is still there.")
    console.run("applygate status mset/cassandra")
    console.explain("Only an apply that succeeds clears it. Give the Service its port:")
    console.run("sed 's/# ports:/ports:/' examples/service-without-ports.yaml > fixed.yaml")
    console.run("kubectl apply -f fixed.yaml")
    console.run(f"applygate wait mset/cassandra {_WAIT}")


def _gate(console: Console) -> None:
    console.chapter("3/5  A gate that waits for what is not there yet")
    console.explain(
        "This WaitGate wants .status.readyReplicas of the Deployment db to be 1. There is no db yet."
    )
    console.run("kubectl apply -f examples/gate.yaml")
    console.wait_for("gate/database", f"{_READY_REASON}=ObjectNotFound")
    console.run("applygate status gate/database")
    console.explain(
        "With no replicas, the Deployment exists but the field does not. That is no error either."
    )
    console.run("kubectl create deployment db --image=postgres:17 --replicas=0")
    console.wait_for("gate/database", f"{_READY_REASON}=FieldAbsent")
    console.run("applygate status gate/database")
    console.explain("When the field appears with the right value, the gate opens.")
    console.run("kubectl scale deployment db --replicas=1")
    console.run(f"applygate wait gate/database {_WAIT}")


def _release(console: Console) -> None:
    console.chapter("4/5  A release: migrate, roll out, smoke-test")
    console.explain(
        "Wave 0 is a migration Job, wave 1 the app, and wave 2 a smoke test. Each waits for the last."
    )
    console.run("kubectl apply -f examples/release.yaml")
    console.run(f"applygate wait mset/shop {_WAIT}")
    console.explain("The next release has a broken migration. (In this sandbox, the image tag `fail` fails.)")
    console.run("sed 's/1.4.0/fail/' examples/release.yaml > next.yaml")
    console.run("kubectl apply -f next.yaml")
    console.run(f"applygate wait mset/shop {_WAIT}", expect=exits.NO)
    console.explain(
        "The pipeline stops there, and shows the Job's log. The app still runs the last good version."
    )
    console.run("kubectl get deployment shop -o custom-columns=NAME:.metadata.name,IMAGE:..image")
    console.explain("Version 1.5.0 fixes the migration. See what it would do, then send it.")
    console.run("sed 's/1.4.0/1.5.0/' examples/release.yaml > next.yaml")
    console.run("applygate diff -f next.yaml", expect=exits.NO)
    console.run("kubectl apply -f next.yaml")
    console.run(f"applygate wait mset/shop {_WAIT}")


def _rollback(console: Console) -> None:
    console.chapter("5/5  A way back")
    console.explain("Version 1.5.0 has a bug that no check caught. Each release that succeeded is stored.")
    console.run("applygate history mset/shop")
    console.explain(
        "A rollback applies the last good one again. It runs no Job, and leaves the spec as it is."
    )
    console.run(f"applygate rollback mset/shop {_WAIT}")
    console.run("kubectl get deployment shop -o custom-columns=NAME:.metadata.name,IMAGE:..image")
    console.explain("The set does not pass for Ready until a new release takes its place.")
    console.run("applygate status")


def keep_running(console: Console, plane: ControlPlane) -> None:
    """Print how to reach the sandbox from another terminal, and keep it running until Ctrl-C."""
    console.chapter("Your turn")
    console.explain("The sandbox is still up, with all of the above. In another terminal:")
    programs = shlex.quote(f"{plane.bin}:{Path(sys.executable).parent}")
    commands = (
        f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
        f'export PATH={programs}:"$PATH"',
        f"cd {shlex.quote(str(console.directory))}",
        "kubectl get applygate",
    )
    with contextlib.suppress(KeyboardInterrupt):  # here Ctrl-C is the normal way to exit
        terminal.show([[], *terminal.lines(commands, indent=2), [], [("Press Ctrl-C to stop.", "")]])
        while True:
            signal.pause()
