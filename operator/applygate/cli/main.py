"""The entry point. Each command imports what it needs when it runs, so that --help is quick."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from applygate.cli import completion, exits, options, parsing
from applygate.cli.apply.command import apply, delete
from applygate.cli.demo.command import demo
from applygate.cli.diff.command import diff
from applygate.cli.health import health
from applygate.cli.pack import pack
from applygate.cli.releases.command import history, resume, retry, rollback, suspend
from applygate.cli.render import render
from applygate.cli.run import run
from applygate.cli.status.command import status
from applygate.cli.wait.command import wait

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,  # typer's flags edit the shell's files; `completion` is a command, as in kubectl
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they can print local variables, which hold Secrets
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_TO_SHIP = demo, apply, delete, pack, render, diff, health, status, wait
_ON_CALL = history, rollback, retry, suspend, resume
for command in (*_TO_SHIP, *_ON_CALL, run, completion.completion):
    app.command(cls=parsing.Command)(exits.guarded(parsing.with_groups(command)))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"applygate {metadata.version('applygate')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Apply manifests, keep each failure in sight, and wait for what is not there yet."""


def _command_first(arguments: list[str]) -> list[str]:
    """Move kubectl's flags behind the command, since kubectl also accepts `-n shop status mset/web`."""
    at = 0
    while at < len(arguments) and arguments[at].partition("=")[0] in options.KUBECTL_FLAGS:
        at += 1 if "=" in arguments[at] else 2
    return [*arguments[at : at + 1], *arguments[:at], *arguments[at + 1 :]]


def main() -> None:
    """Run the command line, as `applygate` or as the plugin `kubectl applygate`."""
    # A command's run is mostly imports, which leave little garbage. The operator has its own settings.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # skips the collections that Python makes at exit
    completion.enable()
    as_plugin = os.path.basename(sys.argv[0]).startswith("kubectl-")
    app(_command_first(sys.argv[1:]), prog_name="kubectl applygate" if as_plugin else "applygate")


def complete_for_kubectl() -> None:
    """Run `kubectl_complete-applygate`, which kubectl's own completion looks for on the PATH."""
    completion.answer_kubectl(app, sys.argv[1:])
