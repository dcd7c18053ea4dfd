"""`applygate completion`, and the completions that kubectl asks its plugins for."""

import contextlib
import os
import shlex
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import typer
from typer.completion import completion_init, get_completion_script  # type: ignore[attr-defined]

from applygate.cli import terminal

_VARIABLE = "_APPLYGATE_COMPLETE"  # set when a shell asks for completions
# typer's script for fish never completes file names.
_FISH_FILES = "complete --command applygate -s f -l filename -l kubeconfig -l base -l health-rules -r -F"


class Shell(StrEnum):
    """The shells that have a completion script."""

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
    """Let typer answer when a completion script calls the command."""
    completion_init()


def answer_kubectl(app: typer.Typer, words: Sequence[str]) -> None:
    """Print the completions of `kubectl applygate WORDS`. The last word is still being typed."""
    enable()
    os.environ[_VARIABLE] = "complete_bash"
    os.environ["COMP_WORDS"] = shlex.join(["applygate", *words])
    os.environ["COMP_CWORD"] = str(max(len(words), 1))
    with contextlib.suppress(SystemExit):
        app([], prog_name="applygate")
    print(":0")  # tells kubectl to offer files if no word matches
