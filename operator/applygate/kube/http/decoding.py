"""Reads the server's JSON, however deeply someone has nested it.

The server stores objects 10,000 levels deep, and Python's parsers give up far sooner. One such object
would end every list and watch that includes it. So whatever lies below `MAX_DEPTH` is replaced by a mark,
which the client refuses to write back.
"""

import re
from typing import Any

import orjson

# Above the depth that a manifest may have, so a set that was cut is still TooLarge. Below orjson's 255.
MAX_DEPTH = 200
CUT_MARK = b"applygate.dev/nested-too-deeply-to-read"

_NEXT_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\]++|\\.)*+")*+([{}\[\]])', re.DOTALL)
_IN_PLACE_OF = {b"{": b'{"%s":{}}' % CUT_MARK, b"[": b'["%s"]' % CUT_MARK}


def decode(raw: bytes) -> Any:
    """Parse one JSON document. The result is shallow enough to copy, compare and serialise."""
    if _has_few_brackets(raw):
        return orjson.loads(raw)
    try:
        value = orjson.loads(raw)
        orjson.dumps(value)  # much the quickest way to find that it is too deep
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return orjson.loads(_cut(raw))
    return value


def _has_few_brackets(raw: bytes) -> bool:
    return raw.count(b"{") + raw.count(b"[") <= MAX_DEPTH


def _cut(raw: bytes) -> bytes:
    """Replace each map and list below MAX_DEPTH with the mark, without parsing the document."""
    parts: list[bytes] = []
    depth = copied_to = position = 0
    while found := _NEXT_BRACKET.match(raw, position):
        position = found.end()
        if found[1] in _IN_PLACE_OF:
            depth += 1
            if depth == MAX_DEPTH + 1:
                parts += raw[copied_to : found.start(1)], _IN_PLACE_OF[found[1]]
        else:
            depth -= 1
            if depth == MAX_DEPTH:
                copied_to = position
    return b"".join([*parts, raw[copied_to:]])
