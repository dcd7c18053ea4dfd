"""The `applygate demo` command: start a sandbox and the operator, and run the tour."""

import importlib.util
import signal
import sys
from typing import Annotated

import typer

from applygate.cli import exits, terminal

# The modules that the `demo` extra of pyproject.toml installs.
_EXTRA_MODULES = ("cryptography", "kubernetes", "rattler")


def demo(
    ctx: typer.Context,
    keep: Annotated[bool, typer.Option("--keep", help="Stay up after the tour, until Ctrl-C.")] = False,
    kubernetes: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The version to run, such as 1.33.")
    ] = None,
) -> None:
    """Take a tour on a real, local control plane.

    It needs no Docker and no cluster, and never reads or writes your kubeconfig. The first run fetches
    Kubernetes and etcd from conda-forge.
    """
    if sys.platform == "win32":
        raise exits.Trouble("the demo needs Linux or macOS, since Kubernetes has no API server for Windows")
    if importlib.util.find_spec("applygate.sandbox") is None:
        raise exits.Trouble("this installation has no demo: the container image leaves it out")
    if not all(importlib.util.find_spec(module) for module in _EXTRA_MODULES):
        raise exits.Trouble("the demo needs some more packages. To add them: pip install 'applygate[demo]'")
    from applygate.cli.demo import tour
    from applygate.sandbox import SandboxError, operator, plane

    def applygate(arguments: list[str]) -> int:
        return int(ctx.find_root().command.main(arguments, "applygate", standalone_mode=False) or 0)

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _exit_on_signal)
    try:
        sandbox = plane.ControlPlane(kubernetes)
        terminal.say("Starting etcd, kube-apiserver and kube-controller-manager on 127.0.0.1 ...", "dim")
        with sandbox:
            version = sandbox.api.request("GET", "/version")["gitVersion"]
            terminal.say(f"Kubernetes {version} is up. Starting the operator ...", "dim")
            operator.install(sandbox)
            with operator.Operator(sandbox), tour.open_console(sandbox, applygate) as console:
                tour.run(console)
                if keep:
                    tour.keep_running(console, sandbox)
    except (SandboxError, plane.KubectlError) as error:
        terminal.complain("error", error.summary)
        terminal.show(terminal.lines(error.details.splitlines(), indent=2), sys.stderr)
        raise typer.Exit(exits.TROUBLE) from None
    terminal.say()
    terminal.say(
        "The sandbox is stopped and removed."
        + ("" if keep else " To try things yourself: applygate demo --keep")
    )


def _exit_on_signal(number: int, _: object) -> None:
    """Unwind the stack as Ctrl-C does, so that the servers stop before this process exits."""
    raise SystemExit(128 + number)
