"""Sources to objects: those that kubectl would give, or an error where it would silently lose something.

Bodies share no structure with each other or with the input, and always serialise as JSON.
"""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import orjson

from applygate.model.objects import Json, dig
from applygate.render import cuts, limits, parsing, validating
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Manifest, Source

_BLANK = re.compile(r"[\s\ufeff]*")


def read(
    inline: Sequence[Json], sources: Sequence[Source], on_blank: Callable[[str], None] = lambda name: None
) -> list[Manifest]:
    """Return the objects of the inline manifests and then of the sources, with each List taken apart.

    `on_blank` is given the name of each source that holds only whitespace.
    Raises RenderError for the first fault, and TooLarge past a limit.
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
                validating.check(body, origin, source.secret)
                budget.charge(body, origin)
                manifests.append(Manifest(body, origin, source.secret))
        if not (source.continues and pinned):
            pinned.append([])
        pinned[-1].append((source, [each.body for each in manifests[first:]]))
    for keys in pinned:
        if len(keys) > 1:
            cuts.check(keys, lambda joined: [each.body for each in read([], [joined])])
    return manifests


def describe_blank(name: str) -> str:
    """Explain that a source is blank, as is the output of a generator that failed."""
    return f"{name} holds nothing but whitespace. If that is meant, write a comment in it"


def documents(source: Source) -> Iterator[parsing.Document]:
    """Yield the documents of a file that holds something else than objects."""
    text = source.content if isinstance(source.content, str) else _decode(source.name, source.content)
    return parsing.documents(source.name, text, limits.Budget(), source.secret)


def _unzip(source: Source, room: int) -> bytes | str:
    """Return a source's content, unzipped if it is gzip, but to at most one byte more than `room`."""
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
    """Whether a document is a list of objects.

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
