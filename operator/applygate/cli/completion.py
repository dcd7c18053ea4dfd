"""`applygate completion`, and the answers that kubectl asks a plugin for."""

import contextlib
import os
import shlex
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import typer
from typer.completion import completion_init, get_completion_script  # type: ignore[attr-defined]

from applygate.cli import terminal

_VARIABLE = "_APPLYGATE_COMPLETE"  # set when a shell asks for the words that fit
# typer's script for fish offers no file, ever.
_FISH_FILES = "complete --command applygate -s f -l filename -l kubeconfig -l base -l health-rules -r -F"


class Shell(StrEnum):
    """The shells that there is a script for."""

    bash = "bash"
    zsh = "zsh"
    fish = "fish"
    powershell = "powershell"


def completion(
    shell: Annotated[Shell, typer.Argument(metavar="SHELL", help="bash, zsh, fish or powershell.")],
) -> None:
    """Print the script that makes Tab complete commands and flags.

    For bash or zsh, add this to the shell's start-up file: source <(applygate completion SHELL)
    """
    script = get_completion_script(prog_name="applygate", complete_var=_VARIABLE, shell=shell.value)
    terminal.emit(f"{script}\n{_FISH_FILES}\n" if shell == Shell.fish else f"{script}\n")


def enable() -> None:
    """Let typer answer when one of those scripts asks."""
    completion_init()


def answer_kubectl(app: typer.Typer, words: Sequence[str]) -> None:
    """Print what can follow `kubectl applygate WORDS`, of which the last is still being typed."""
    enable()
    os.environ[_VARIABLE] = "complete_bash"
    os.environ["COMP_WORDS"] = shlex.join(["applygate", *words])
    os.environ["COMP_CWORD"] = str(max(len(words), 1))
    with contextlib.suppress(SystemExit):
        app([], prog_name="applygate")
    print(":0")  # kubectl's code for offering files if no word fits
