"""Rewrite an expression so that `all()` is false for an empty list, to see whether a result rests on one."""

import functools

from applygate.checks.cel import references

_SELECTORS = (".", ".?")
_OPENERS = ("(", "[", "[?", "{")
_CLOSERS = (")", "]", "}")


@functools.lru_cache(maxsize=256)
def requiring_entries(source: str) -> str:
    """Return a valid expression with each `LIST.all(...)` also requiring an entry.

    A list whose size the expression tests is left alone: the author has thought of its being empty.
    """
    found = references.token_matches(source)
    parts = [each[0] for each in found]
    spaced = f" {' '.join(parts)} "
    edits: list[tuple[int, int, str]] = []  # the start and end of the text to replace, and the new text
    starts = [0]  # for each open bracket, the token at which the current chain such as `a.b[0].c()` begins
    openers: list[int] = []
    for at, token in enumerate(parts):
        if token in _CLOSERS:
            starts.pop()
            opener = openers.pop()
            if opener < 3 or parts[opener - 2 : opener + 1] != [".", "all", "("]:
                continue
            entries = " ".join(parts[starts[-1] : opener - 2])
            if f" size ( {entries} ) " not in spaced and f" {entries} . size ( ) " not in spaced:
                name = f"_entries_{at}"
                begin = found[starts[-1]].start()
                edits += [
                    (begin, begin, f"cel.bind({name}, "),
                    (*found[opener - 2].span(), f", size({name}) > 0 && {name}."),
                    (*found[at].span(), "))"),
                ]
            continue
        before = parts[at - 1] if at else ""
        follows_value = before in _CLOSERS or before.startswith("`") or references.is_name(before)
        if before not in _SELECTORS and not (follows_value and token in (*_SELECTORS, *_OPENERS)):
            starts[-1] = at
        if token in _OPENERS:
            starts.append(at + 1)
            openers.append(at)
    for start, end, text in sorted(edits, reverse=True):
        source = source[:start] + text + source[end:]
    return source
