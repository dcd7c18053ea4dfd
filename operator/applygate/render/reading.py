"""Read Kubernetes objects from sources.

The result is what kubectl would read, or an error where kubectl would silently lose something.

The objects share no structure with each other or with the input, and can always be serialised as JSON.
"""

import codecs
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from applygate.model.objects import Json, dig
from applygate.render import limits, parsing, validating
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Manifest, Source

_BLANK = re.compile(r"[\s\ufeff]*")

_Read = Callable[[Source], list[Json]]


def read(
    inline: Sequence[Json],
    sources: Sequence[Source],
    on_blank: Callable[[str], None] = lambda name: None,
    prepare: Callable[[Any], None] = lambda body: None,
) -> list[Manifest]:
    """Return the objects of the inline manifests and then of the sources, with each List flattened.

    `on_blank` is called with the name of each source that holds only whitespace, and `prepare` may change
    each object of a source before the object is checked.
    Raises RenderError for the first error, and TooLarge past a limit.
    """
    budget = limits.Budget()
    text_left = limits.MAX_BYTES
    manifests = []
    for index, document in enumerate(inline):
        for body, origin in _unwrap(document, f"manifests[{index}]"):
            validating.check(body, origin, secret=False)
            manifests.append(Manifest(orjson.loads(budget.charge(body, origin)), origin))
    pinned: list[list[tuple[Source, list[Json]]]] = []  # the keys under each digest, with their objects
    for source in sources:
        first = len(manifests)
        content = _unzip(source, text_left)
        text_left -= len(content)
        if text_left < 0:
            raise TooLarge(f"{source.name}: the sources come to more than {limits.MAX_BYTES >> 20} MiB")
        text = content if isinstance(content, str) else _decode(source.name, content)
        if _BLANK.fullmatch(text):
            on_blank(source.name)
        for document, start in parsing.documents(source.name, text, budget, source.secret):
            for body, origin in _unwrap(document, start):
                prepare(body)
                validating.check(body, origin, source.secret)
                budget.charge(body, origin)
                manifests.append(Manifest(body, origin, source.secret))
        if not (source.continues and pinned):
            pinned.append([])
        pinned[-1].append((source, [each.body for each in manifests[first:]]))
    for keys in pinned:
        if len(keys) > 1:
            _check_key_boundaries(keys, lambda joined: [each.body for each in read([], [joined])])
    return manifests


def describe_blank(name: str) -> str:
    """Return the message for a blank source, which is often the output of a generator that failed."""
    return f"{name} holds nothing but whitespace. If that is meant, write a comment in it"


def documents(source: Source) -> Iterator[parsing.Document]:
    """Yield the documents of a file that holds something other than Kubernetes objects."""
    text = source.content if isinstance(source.content, str) else _decode(source.name, source.content)
    return parsing.documents(source.name, text, limits.Budget(), source.secret)


def _unzip(source: Source, room: int) -> bytes | str:
    """Return a source's content, unzipped if it is gzip. Unzipping stops one byte after `room`."""
    if isinstance(source.content, str) or not source.content.startswith(b"\x1f\x8b"):
        return source.content
    plausible = max(limits.GZIP_FLOOR, len(source.content) * limits.MAX_GZIP_RATIO)
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(source.content)) as file:
            content = file.read(min(room, plausible) + 1)
    except (OSError, EOFError, zlib.error):
        raise RenderError(f"{source.name}: the gzip data is damaged or cut short") from None
    if len(content) > plausible:
        raise TooLarge(f"{source.name}: unzips to more than {limits.MAX_GZIP_RATIO} times its size")
    return content


def _decode(name: str, content: bytes) -> str:
    encoding = "UTF-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "UTF-8"
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        where = parsing.position(name, content[: error.start].decode(encoding, errors="ignore"))
        raise RenderError(f"{where}: not valid {encoding}; save the file as UTF-8") from None


def _unwrap(document: Any, origin: str, depth: int = 0) -> Iterator[tuple[Any, str]]:
    """Yield a document with its origin, or if it is a List, each of its items."""
    if not _is_list(document):
        yield document, origin
        return
    if depth > limits.MAX_DEPTH // 2:
        raise TooLarge(f"{origin}: {limits.TOO_DEEP}")
    items = document.get("items")
    if not isinstance(items, list | None):
        raise RenderError(f"{origin}: the items of a List must be a list")
    if items is None and document.keys() - {"apiVersion", "kind", "metadata", "items"}:
        raise RenderError(f"{origin}: a List has other fields but no items; is `items` misspelt?")
    inherited = {"apiVersion": document.get("apiVersion"), "kind": document["kind"].removesuffix("List")}
    for number, item in enumerate(items or (), 1):
        if isinstance(item, dict) and not item.get("kind") and not item.get("apiVersion"):
            item = item | inherited
        yield from _unwrap(item, f"{origin}, item {number}", depth + 1)


def _is_list(document: Any) -> bool:
    """Return whether a document is a list of objects.

    A custom kind may end in List, or have `items`, and still be one object.
    """
    kind = dig(document, "kind")
    if not isinstance(kind, str) or not kind.endswith("List"):
        return False
    if kind == "List":
        return True
    return "items" in document and (
        not dig(document, "metadata", "name") or dig(document, "items", 0, "metadata") is not None
    )


class _KeyGroup(NamedTuple):
    """A key of a ConfigMap or Secret with its objects, and the following keys that hold no object."""

    source: Source
    contents: list[bytes]
    bodies: list[Json]


def _check_key_boundaries(keys: Sequence[tuple[Source, list[Json]]], read: _Read) -> None:
    """Raise RenderError if the keys under one digest give other objects than their joined text does.

    A digest covers the keys' bytes joined, so it does not fix where one key ends. Moving a boundary could
    turn a comment or a quoted manifest into an object, or end a value early. So wherever the text can be
    parsed across a boundary, both readings must agree. Two files cannot be, as their fields would repeat.
    """
    groups: list[_KeyGroup] = []
    for source, bodies in keys:
        if bodies or not groups:
            groups.append(_KeyGroup(source, [], bodies))
        groups[-1].contents.append(
            source.content.encode() if isinstance(source.content, str) else source.content
        )
    if _check_joined(groups, read) is not None:
        return
    for before, after in itertools.pairwise(groups):
        if _check_joined([before, after], read) is None:
            # An object on one line may have been a comment, whatever follows it in its key.
            line = b"".join(after.contents[0].partition(b"\n")[:2])
            if on_line := _try_to_read(read, after.source, line):
                _check_joined([before, _KeyGroup(after.source, [line], on_line)], read)


def _check_joined(groups: Sequence[_KeyGroup], read: _Read) -> bool | None:
    """Return True if the joined text gives the same objects, or None if it does not parse.

    Otherwise raise RenderError.
    """
    joined = _try_to_read(
        read, groups[0].source, b"".join(content for group in groups for content in group.contents)
    )
    if joined is None:
        return None
    if joined != [body for group in groups for body in group.bodies]:
        raise RenderError(
            f"{groups[0].source.name}: the keys of this pinned source give other objects than their joined "
            "text, which is what the digest vouches for. End each key with a line break after a whole "
            "document, or list each with its own key and digest"
        )
    return True


def _try_to_read(read: _Read, like: Source, content: bytes) -> list[Json] | None:
    try:
        return read(replace(like, content=content))
    except TooLarge:
        raise
    except RenderError:
        return None
