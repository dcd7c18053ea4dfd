"""Read and patch objects in a worker process, and decide which sources are too cheap to need one.

The objects are returned serialised, in a Parcel, so that the operator need not decode them between stages.
"""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import orjson

from applygate.model.objects import Json
from applygate.model.parcel import Parcel
from applygate.render import patching, reading
from applygate.render.manifests import Manifest, Source

_TEXT_BYTES = 256 << 10
# Limits for the parts that `pack` writes, once unzipped. JSON is parsed some twenty times as fast as YAML.
_PACKED_BYTES = 6 << 20
_PACKED_VALUES = 250_000
_PACKED_OBJECTS = 1_500
_GZIP = b"\x1f\x8b"
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
_ANCHOR = re.compile(rb"&(?<![&\w]&)[\w-]")


class Staged(NamedTuple):
    """The objects after one stage of a render."""

    manifests: Parcel[Manifest]
    kinds: set[tuple[str, str]]  # each apiVersion and kind among them
    warnings: list[str]
    blank: Sequence[str] = ()  # the names of the sources that hold only whitespace


def read(inline: Sequence[Json], sources: Sequence[Source]) -> Staged:
    """Read the objects, as `reading.read` does."""
    blank: list[str] = []
    manifests = reading.read(inline, sources, blank.append)
    return Staged(Parcel(manifests), kinds(manifests), [], blank)


def patch(manifests: Sequence[Manifest], patches: Sequence[Json], documents: Mapping[str, Json]) -> Staged:
    """Patch the objects, as `patching.patch` does."""
    patched, warnings = patching.patch(manifests, patches, documents)
    return Staged(Parcel(patched), kinds(patched), warnings)


def kinds(manifests: Iterable[Manifest]) -> set[tuple[str, str]]:
    """Return each distinct apiVersion and kind among these objects."""
    return {(each.body["apiVersion"], each.body["kind"]) for each in manifests}


def can_read_without_worker(sources: Sequence[Source]) -> bool:
    """Return whether the sources are small, and cannot grow through YAML aliases or gzip.

    Reading such sources takes little memory, and less time than starting a worker.
    """
    contents = [each.content.encode() if isinstance(each.content, str) else each.content for each in sources]
    texts = [each for each in contents if not each.startswith(_GZIP)]
    if sum(map(len, texts)) >= _TEXT_BYTES:
        return False
    if any(each.startswith(_UTF_16) or _ANCHOR.search(each) for each in texts):
        return False
    return _are_light_parts([each for each in contents if each.startswith(_GZIP)])


def _are_light_parts(parts: Sequence[bytes]) -> bool:
    """Return whether gzipped sources hold a modest amount of JSON, with one object on each line."""
    unzipped = b""
    try:
        for part in parts:
            unzipper = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
            unzipped += unzipper.decompress(part, _PACKED_BYTES + 1 - len(unzipped))
            is_whole = unzipper.eof and not unzipper.unused_data and unzipped.endswith(b"\n")
            if not is_whole or len(unzipped) > _PACKED_BYTES:
                return False
        if unzipped.count(b"\n") > _PACKED_OBJECTS or sum(map(unzipped.count, b",[{")) > _PACKED_VALUES:
            return False
        return all(isinstance(orjson.loads(line), dict) for line in unzipped.splitlines())
    except (zlib.error, orjson.JSONDecodeError):
        return False
