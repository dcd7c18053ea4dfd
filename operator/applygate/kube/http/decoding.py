"""Parse the server's JSON, however deeply it is nested.

The server stores objects 10,000 levels deep, and Python's parsers give up far sooner. One such object would
break every list and watch that includes it. So whatever lies below `MAX_DEPTH` is replaced by CUT_MARK, and
the client refuses to write a body that holds this marker.
"""

import re
from typing import Any

import orjson

# Above the depth limit of a manifest, so that a truncated ManifestSet is still TooLarge. Below orjson's 255.
MAX_DEPTH = 200
CUT_MARK = b"applygate.dev/nested-too-deeply-to-read"

_NEXT_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\]++|\\.)*+")*+([{}\[\]])', re.DOTALL)
_REPLACEMENTS = {b"{": b'{"%s":{}}' % CUT_MARK, b"[": b'["%s"]' % CUT_MARK}


def decode(raw: bytes) -> Any:
    """Parse one JSON document. The result is shallow enough to copy, compare and serialise."""
    if raw.count(b"{") + raw.count(b"[") <= MAX_DEPTH:
        return orjson.loads(raw)
    try:
        value = orjson.loads(raw)
        orjson.dumps(value)  # fails on a value that is too deep, and is the quickest way to find that out
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return orjson.loads(_truncate(raw))
    return value


def _truncate(raw: bytes) -> bytes:
    """Replace each map and list below MAX_DEPTH with CUT_MARK, without parsing the document."""
    parts: list[bytes] = []
    depth = 0
    copied_to = 0
    position = 0
    while found := _NEXT_BRACKET.match(raw, position):
        position = found.end()
        if found[1] in _REPLACEMENTS:
            depth += 1
            if depth == MAX_DEPTH + 1:
                parts += raw[copied_to : found.start(1)], _REPLACEMENTS[found[1]]
        else:
            depth -= 1
            if depth == MAX_DEPTH:
                copied_to = position
    return b"".join([*parts, raw[copied_to:]])
