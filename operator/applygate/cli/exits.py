"""The exit codes, and the wrapper that turns an expected error into one message instead of a traceback."""

import functools
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import typer

from applygate.cli import terminal
from applygate.kube.errors import ApiError, ConfigError
from applygate.render.errors import RenderError

NO = 1  # the command worked, and its answer is no: not Ready, or not the same
TROUBLE = 2
INTERRUPTED = 128 + signal.SIGINT
PIPE_CLOSED = 128 + 13  # SIGPIPE, for which Windows has no constant


class Trouble(Exception):
    """The command cannot do its job. The message says why."""


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that an expected error, Ctrl-C or a closed pipe ends it with its exit code."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            command(*args, **kwargs)
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            # Otherwise Python's own flush at exit would report the closed pipe again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(PIPE_CLOSED) from None
        except (Trouble, RenderError, ApiError, ConfigError, OSError) as error:
            terminal.complain("error", _describe(error))
            raise typer.Exit(TROUBLE) from None

    return run


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ApiError) and error.code == 401:
        return f"the API server does not accept these credentials ({error})"
    return str(error)
