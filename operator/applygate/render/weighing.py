"""Decide whether sources are cheap enough to read in this process, without starting a worker."""

import re
import zlib
from collections.abc import Sequence

import orjson

from applygate.render.manifests import Source

_TEXT_BYTES = 256 << 10
# Limits for the parts that `pack` writes, once unzipped. JSON is parsed some twenty times as fast as YAML.
_PACKED_BYTES = 6 << 20
_PACKED_VALUES = 250_000
_PACKED_OBJECTS = 1_500
_GZIP = b"\x1f\x8b"
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
_ANCHOR = re.compile(rb"&(?<![&\w]&)[\w-]")


def is_light(sources: Sequence[Source]) -> bool:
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
