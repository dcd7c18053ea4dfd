"""Makes the parser read short flags as kubectl's does."""

import re
from typing import Any

from typer.core import TyperGroup

# The short flags that take a value. Left to itself, the parser takes the `=` for part of it.
_WITH_EQUALS = re.compile(r"(-[flno])=(.*)", re.DOTALL)


class Commands(TyperGroup):
    """The group of all commands, for which `-o=json` means `-o json`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        split = [part for word in args[:end] for part in _split(word)]
        return super().parse_args(ctx, [*split, *args[end:]])


def _split(word: str) -> tuple[str, ...]:
    flag, _, value = word.partition("=")
    if flag in ("-R", "--recursive") and value.lower() in ("true", "false"):
        return ("--recursive" if value.lower() == "true" else "--no-recursive",)
    found = _WITH_EQUALS.fullmatch(word)
    return found.groups() if found else (word,)
