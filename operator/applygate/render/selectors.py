"""Label selectors as text, such as `tier in (front,back),env!=test,!canary`."""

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
    requirements, offset, text = [], 0, text.strip()
    while offset < len(text):
        match = _REQUIREMENT.match(text, offset)
        if not match:
            raise ValueError(f"cannot read {text[offset : offset + 60]!r}")
        requirements.append(_requirement(match))
        offset = match.end()
    return lambda labels: all(met(labels) for met in requirements)


def _requirement(match: re.Match[str]) -> Selector:
    key, operator = match["absent"] or match["key"], match["sign"] or match["word"]
    if not operator:
        return lambda labels: (key in labels) != bool(match["absent"])
    if operator in ("<", ">"):
        if not _INTEGER.fullmatch(match["value"]):
            raise ValueError(f"{operator} takes an integer")
        bound, direction = int(match["value"]), 1 if operator == ">" else -1

        def beyond(labels: Mapping[str, str | None]) -> bool:
            number = _INTEGER.fullmatch(labels.get(key) or "")
            return number is not None and (int(number[0]) - bound) * direction > 0

        return beyond
    listed = {value.strip() for value in match["set"].split(",")} if match["word"] else {match["value"]}
    negated = operator in ("!=", "notin")
    return lambda labels: (key in labels and (labels[key] or "") in listed) != negated
