"""Label selectors as text, such as `tier in (front,back),env!=test,!canary`."""

import functools
import re
from collections.abc import Callable, Mapping

Selector = Callable[[Mapping[str, str | None]], bool]

_KEY = r"(?:[a-z0-9][-a-z0-9.]*+/)?[A-Za-z0-9][-\w.]*+"
_VALUE = r"[^\s,()=!<>]*+"
# Possessive throughout, so that matching is linear.
_REQUIREMENT = re.compile(
    rf"""\s*+(?:
        !\s*+(?P<absent>{_KEY})
      | (?P<key>{_KEY})(?:
            \s*+(?P<sign>==|=|!=|<|>)\s*+(?P<value>{_VALUE})
          | \s++(?P<word>in|notin)\s*+\((?P<set>\s*+{_VALUE}\s*+(?:,\s*+{_VALUE}\s*+)*+)\)
        )?
    )\s*+(?:,(?!\s*+\Z)|\Z)""",
    re.VERBOSE | re.ASCII,
)
_INTEGER = re.compile(r"-?[0-9]{1,18}")


def parse(text: str) -> Selector:
    """Turn a selector into a test of labels, or raise ValueError. An empty one matches everything."""
    offset = 0
    text = text.strip()
    by_key: dict[str, dict[str, Selector]] = {}  # each distinct requirement
    while offset < len(text):
        match = _REQUIREMENT.match(text, offset)
        if not match:
            raise ValueError(f"cannot read {text[offset : offset + 60]!r}")
        by_key.setdefault(match["absent"] or match["key"], {})[match[0]] = _requirement(match)
        offset = match.end()
    needed = {key for key, tests in by_key.items() if not all(met({}) for met in tests.values())}

    @functools.lru_cache(maxsize=1024)
    def allows(key: str, value: str | None) -> bool:
        return all(met({key: value}) for met in by_key[key].values())

    # By the object's labels, so that a long selector is paid for once and not for each object.
    return lambda labels: (
        needed <= labels.keys() and all(allows(key, value) for key, value in labels.items() if key in by_key)
    )


def _requirement(match: re.Match[str]) -> Selector:
    key = match["absent"] or match["key"]
    operator = match["sign"] or match["word"]
    if not operator:
        return lambda labels: (key in labels) != bool(match["absent"])
    if operator in ("<", ">"):
        if not _INTEGER.fullmatch(match["value"]):
            raise ValueError(f"{operator} takes an integer")
        bound = int(match["value"])
        direction = 1 if operator == ">" else -1

        def beyond(labels: Mapping[str, str | None]) -> bool:
            number = _INTEGER.fullmatch(labels.get(key) or "")
            return number is not None and (int(number[0]) - bound) * direction > 0

        return beyond
    listed = {value.strip() for value in match["set"].split(",")} if match["word"] else {match["value"]}
    negated = operator in ("!=", "notin")
    return lambda labels: (key in labels and (labels[key] or "") in listed) != negated
