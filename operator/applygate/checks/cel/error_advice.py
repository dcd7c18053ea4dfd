"""Advice to go with an error of the CEL library, whose own words often point at the wrong thing."""

import difflib
import itertools
import re

from applygate.checks.cel import references

_UNDECLARED = re.compile(r"undeclared reference to '\.?([^']+)'")
_NAMESPACES = ("math", "lists", "strings", "base64", "optional", "cel")
_COMMON = (
    "all contains distinct double duration endsWith exists exists_one filter flatten has indexOf int join "
    "lastIndexOf lowerAscii map matches orValue replace reverse size slice sort split startsWith string "
    "substring timestamp trim upperAscii"
)
_KUBERNETES = (
    "quantity isQuantity isGreaterThan isLessThan compareTo asInteger asApproximateFloat url isURL ip isIP "
    "cidr isCIDR semver isSemver find findAll isSorted sum authorizer transformList transformMap"
)
_FUNCTIONS = _COMMON.split()
_OF_KUBERNETES = _KUBERNETES.split()
_INSTEAD = {
    **dict.fromkeys(("len", "length", "count"), "use size()"),
    **dict.fromkeys(("any", "some"), "use exists()"),
    "every": "use all()",
    "existsOne": "use exists_one()",
    "includes": "use `in`",
    "max": "use math.greatest()",
    "min": "use math.least()",
    "now": "there is no clock, so use stableFor to wait for a time",
}
_SYNTAX = {
    "=": "compare with ==",
    "and": "write && for and",
    "or": "write || for or",
    "not": "write ! for not",
    "@": "a JSONPath filter is written as list.exists(c, c.type == 'Ready')",
    "$": "the object is `self`",
}
_ROOTS = ("status", "spec", "metadata", "data", "kind", "apiVersion")


def explain(source: str, errors: str, first: str) -> str:
    """Word the library's errors for a message. `first` is the first of them, in short."""
    parts = references.tokens(source)
    if undeclared := list(dict.fromkeys(_UNDECLARED.findall(errors))):
        called = {name for name, after in itertools.pairwise(parts) if after == "("}
        # An unknown macro also makes its variable unknown, and the library names that first.
        if function := next((name for name in undeclared if name.rpartition(".")[2] in called), None):
            return _missing_function(function, parts, undeclared)
        return f"{first}; {_unknown_name(undeclared[0], parts)}"
    fix = None
    if "Syntax error" in first:
        fix = next((_SYNTAX[token] for token in parts if token in _SYNTAX), None)
    elif "has() argument" in first:
        fix = "test a key as 'key' in self.metadata.labels"
    elif "overload for 'contains'" in first:
        fix = "contains() is for text; for a list, write value in list"
    elif "Applying SELECT" in first:
        first = "it takes a field of a list or of a plain value"
        fix = "pick an entry with [0], or use exists()"
    elif re.search(r"overloads found : (_\|\|_|_&&_|!_)", first):
        first = "a condition in it is not a bool"
        fix = "compare it with something, as in c.status == 'True'"
    elif re.search(r"overloads found : _.{1,2}_\((string, (int64|double)|(int64|double), string)", first):
        fix = "convert the text with int() or double()"
    elif re.search(r"overloads found : _._\((int64, double|double, int64)", first):
        fix = "convert the integer with double()"
    return f"{first}; {fix}" if fix else first


def _missing_function(function: str, parts: list[str], undeclared: list[str]) -> str:
    name = function.rpartition(".")[2]
    space = next((each for each in (*_NAMESPACES, "sets") if each in undeclared and each in parts), None)
    if name in references.MACROS:
        return f"{name}() takes one variable and then an expression, as in list.{name}(x, x.ready)"
    if name in _FUNCTIONS and not space:
        return f"{name}() is not called like that: it takes other arguments, or is a method"
    missing = f"there is no function {f'{space}.' if space else ''}{name}()"
    if name in _INSTEAD:
        return f"{missing}; {_INSTEAD[name]}"
    if name in _OF_KUBERNETES or space == "sets":
        return f"{missing}; Kubernetes' own CEL libraries are not available here"
    by_case = {each.casefold(): each for each in _FUNCTIONS}
    nearest = difflib.get_close_matches(name.casefold()[:100], by_case, n=1, cutoff=0.75)
    return f"{missing}; did you mean {by_case[nearest[0]]}()" if nearest else missing


def _unknown_name(name: str, parts: list[str]) -> str:
    """Say what to write for a name that is no variable."""
    root = name.partition(".")[0]
    at = next((at for at, token in enumerate(parts) if token == root and parts[at - 1 : at] != ["."]), 0)
    variables = [parts[n + 2] for n in range(at - 2) if parts[n] in references.MACROS and parts[n + 1] == "("]
    if root == "sets":
        return "there are no sets functions; Kubernetes' own CEL libraries are not available here"
    if root == "now":
        return _INSTEAD[root]
    if root in ("True", "False"):
        return f"write {root.lower()}, or '{root}' for a condition's status"
    if root in ("None", "nil"):
        return "write null"
    if at > 1 and parts[at - 1] in ("-", "/") and parts[at - 3 : at - 2] == ["."]:
        return (
            f"write a key with a {parts[at - 1]} in brackets, as in self.metadata.labels['a{parts[at - 1]}b']"
        )
    if root in _ROOTS:
        return f"the object is `self`, so write self.{name}"
    if root == name and at > 0 and parts[at - 1] in ("==", "!=", "[", ",", "(") and "self" in parts:
        return f"if it is text, write '{name}'"
    if variables:
        return f"the macro's variable is {variables[-1]}"
    return "the object is `self`"
