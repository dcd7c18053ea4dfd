"""Refuses a pinned source whose bytes have been cut into keys that mean something else.

A digest is of the keys' bytes joined, so it does not say where one key ends. A cut could bring a comment or
a quoted manifest to life, or end a value early. So wherever the text can be read across a cut, both readings
must give the same objects. Between separate files it cannot: their fields would repeat.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from applygate.model.objects import Json
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Source

Read = Callable[[Source], list[Json]]


class _Run(NamedTuple):
    """A key with its objects, and the keys after it that hold none."""

    source: Source
    contents: list[bytes]
    bodies: list[Json]


def check(keys: Sequence[tuple[Source, list[Json]]], read: Read) -> None:
    """Raise RenderError if a pinned source's keys, given with their objects, read differently when joined."""
    runs: list[_Run] = []
    for source, bodies in keys:
        if bodies or not runs:
            runs.append(_Run(source, [], bodies))
        runs[-1].contents.append(
            source.content.encode() if isinstance(source.content, str) else source.content
        )
    if _reads_alike(runs, read) is not None:
        return
    for before, after in itertools.pairwise(runs):
        if _reads_alike([before, after], read) is None:
            # An object on one line may have been a comment, whatever follows it in its key.
            line = b"".join(after.contents[0].partition(b"\n")[:2])
            if bodies := _try(read, after.source, line) or []:
                _reads_alike([before, _Run(after.source, [line], bodies)], read)


def _reads_alike(runs: Sequence[_Run], read: Read) -> bool | None:
    """True if the runs give the same objects when joined, and None if they cannot be read so. Else raises."""
    joined = _try(read, runs[0].source, b"".join(content for run in runs for content in run.contents))
    if joined is None:
        return None
    if joined != [body for run in runs for body in run.bodies]:
        raise RenderError(
            f"{runs[0].source.name}: the keys of this pinned source give other objects than their joined "
            "text, which is what the digest vouches for. End each key with a line break after a whole "
            "document, or list each with its own key and digest"
        )
    return True


def _try(read: Read, like: Source, content: bytes) -> list[Json] | None:
    try:
        return read(replace(like, content=content))
    except TooLarge:
        raise
    except RenderError:
        return None
