"""Rewrite a command's sources: keep the objects that `-l` selects, and name those with a generateName."""

import collections
import dataclasses
import hashlib
from collections.abc import Callable
from typing import Any

import orjson

from applygate.model import objects
from applygate.render import reading, targets
from applygate.render.errors import RenderError
from applygate.render.manifests import Source

_SUFFIX = 8
_PREFIX = 63 - _SUFFIX  # a Job's name must fit in a label


def rewriter(selector: str | None, name_seed: str | None) -> Callable[[Source], Source]:
    """Return a function that rewrites one source after another. Both raise RenderError.

    The same object and seed give the same name, so that a set does not replace the object at every run.
    """
    try:
        is_selected = targets.parse_selector(selector or "")
    except ValueError as error:
        raise RenderError(f"-l is not a selector: {error}") from None
    seen = collections.Counter[str]()

    def give_name(body: Any) -> None:
        prefix = objects.dig(body, "metadata", "generateName")
        if name_seed is not None and isinstance(prefix, str) and prefix and not body["metadata"].get("name"):
            text = orjson.dumps(body, option=orjson.OPT_SORT_KEYS).decode()
            seen[text] += 1  # two equal manifests are two objects
            digest = hashlib.sha256(orjson.dumps([name_seed, text, seen[text]])).hexdigest()
            body["metadata"]["name"] = prefix[:_PREFIX] + digest[:_SUFFIX]

    def rewrite(source: Source) -> Source:
        before = seen.total()
        bodies = [each.body for each in reading.read([], [source], prepare=give_name)]
        chosen = [body for body in bodies if is_selected(objects.labels(body))]
        if chosen == bodies and seen.total() == before:
            return source  # so that errors name the right lines
        lines = b"".join(orjson.dumps(body) + b"\n" for body in chosen)
        return dataclasses.replace(source, content=lines or b"# empty on purpose\n")

    return rewrite
