"""Find which fields a CEL expression reads, from its tokens alone. Unlike compiling, this needs no worker."""

import itertools
import re

from applygate.checks.jsonpath import dialect

_TOKEN = re.compile(
    r"""//[^\n]*|[bB]?[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')"""
    r"""|"{3}(?:[^\\]|\\.)*?"{3}|'{3}(?:[^\\]|\\.)*?'{3}"""
    f"|{dialect.QUOTED}"
    r"""|["'].*"""  # An unclosed string takes the rest, or each later quote would scan it again.
    r"|`[^`]*`|[0-9]{1,19}\.[0-9]+|\w+|\.\?|\[\?|\|\||&&|[=!<>]=|\S",
    re.DOTALL,
)
MACROS = ("all", "exists", "exists_one", "filter", "map", "sortBy")  # each binds a variable, and loops
# Functions that fail on an absent argument.
_STRICT_CALLS = ("size", "int", "double", "string", "timestamp", "duration", "quantity", "semver")


def tokens(source: str) -> list[str]:
    """Split an expression into its tokens, without comments."""
    return [each[0] for each in token_matches(source)]


def token_matches(source: str) -> list[re.Match[str]]:
    """Return the tokens of an expression with their positions, without comments."""
    return [each for each in _TOKEN.finditer(source) if not each[0].startswith("//")]


def is_name(token: str) -> bool:
    """Return whether a token names a variable, a field or a function."""
    return token.isidentifier() and token != "in"


def has_macro(source: str) -> bool:
    """Return whether the expression loops over a list or a map."""
    parts = tokens(source)
    return any(name in MACROS and after == "(" for name, after in itertools.pairwise(parts))


def literals(source: str) -> set[str]:
    """Return the contents of the expression's plain string literals."""
    return {token[1:-1] for token in tokens(source) if token[0] in "'\""}


def optional_fields(source: str) -> set[str]:
    """Return the names of the fields that the expression allows to be absent, by `has()`, `.?` or `in`."""
    parts = tokens(source)
    found = set()
    for at, token in enumerate(parts[:-1]):
        if parts[at : at + 6] == ["has", "(", "self", ".", "status", ")"]:
            continue  # the object's status, not a condition's
        if token in (".?", "[?"):  # every later step of the chain is optional too
            found |= {parts[at + 1].strip("`'\""), *_chain(parts, at + 1 + (token == "[?"), (".", ".?"))}
        elif token == "in" and at:
            found.add(parts[at - 1].strip("'\""))
        elif token == "has" and ")" in parts[at:]:
            found.add(parts[parts.index(")", at) - 1].strip("`"))
    return found


def reads_status(source: str) -> bool:
    """Return whether the expression may read `self.status`.

    In doubt return True, as when `self` is passed on whole or is indexed by a computed key.
    """
    return any(not names or names[0] == "status" for names in self_chains(source))


def self_chains(source: str) -> list[list[str]]:
    """List the field names that follow each use of `self`, up to the first method or computed key."""
    parts = tokens(source)
    return [
        _chain(parts, at, selectors=(".", ".?", "[?"))
        for at, token in enumerate(parts)
        if token == "self" and not _is_field_name(parts, at)
    ]


def required_chains(source: str) -> list[list[str]]:
    """List the field names of each `self.a.b` that must exist for the expression to be true."""
    parts = tokens(source)
    chains = []
    depth = 0
    for at, token in enumerate(parts):
        depth += (token in ("(", "[", "[?", "{")) - (token in (")", "]", "}"))
        if token in ("||", "?") and depth == 0:
            return []
        if token != "self" or parts[at - 1 : at] in (["."], [".?"]):
            continue
        # Inside brackets, `self` may be guarded, negated, or another variable of that name.
        converted = depth == 1 and at > 1 and parts[at - 1] == "(" and parts[at - 2] in _STRICT_CALLS
        names = _chain(parts, at, selectors=(".",))
        if names and (depth == 0 or (converted and parts[at + 1 + 2 * len(names) :][:1] == [")"])):
            chains.append(names)
    return chains


def _is_field_name(parts: list[str], at: int) -> bool:
    """Return whether the token at `at` is a field of some value.

    With no value before it, `.self` is a variable.
    """
    if at < 2 or parts[at - 1] not in (".", ".?"):
        return False
    holder = parts[at - 2]
    return holder in (")", "]", "}") or holder.startswith("`") or is_name(holder)


def _chain(parts: list[str], at: int, selectors: tuple[str, ...]) -> list[str]:
    """Return the names of the fields that are selected, one after another, from the token at `at`."""
    names: list[str] = []
    while True:
        opener, name, after = (*parts[at + 1 : at + 4], "", "", "")[:3]
        is_index = opener == "[" or (opener == "[?" and opener in selectors)
        is_name = name.isidentifier() or name.startswith("`")
        if opener in selectors and not is_index and is_name and after != "(":
            names.append(name.strip("`"))
            at += 2
        elif is_index and after == "]" and re.fullmatch(r"""(['"])[^'"\\]*\1""", name):
            names.append(name[1:-1])
            at += 3
        else:
            return names
