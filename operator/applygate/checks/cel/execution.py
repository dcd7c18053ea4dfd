"""Compile and run CEL expressions, and explain their errors.

The library limits iterations but not time or memory, so call this module only in a worker process.
"""

import difflib
import functools
import itertools
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from applygate.checks import InvalidCheck, words
from applygate.checks.cel import empty_lists, libraries, references, type_checking
from applygate.model.objects import Json

if TYPE_CHECKING:
    from cel_expr_python import cel  # type: ignore[import-untyped]

_NO_KEY = re.compile(r'Key not found in map : "?(.*?)"?$', re.DOTALL)
_ABSENT = {
    "Index error": "an index is out of range",
    "optional.none()": "an optional has no value",
    "null_type": "a value is null",
}
# Errors that come from the object's values. The expression is valid, and may work on other values.
_UNSUITABLE = re.compile(
    "divide by zero|modulus by zero|cannot convert|conversion failed|overflow|greater than"
)

_ONLY_EMPTY = (
    "all() has an empty list, which proves nothing; to accept that, write size(LIST) == 0 || LIST.all(...)"
)

_UNDECLARED = re.compile(r"undeclared reference to '\.?([^']+)'")
_NAMESPACES = ("math", "lists", "strings", "base64", "optional", "cel")
# Functions that exist here, and functions that exist only in Kubernetes' own CEL libraries.
_COMMON = (
    "all contains distinct double duration endsWith exists exists_one filter flatten has indexOf int join "
    "lastIndexOf lowerAscii map matches orValue replace reverse size slice sort split startsWith string "
    "substring timestamp trim upperAscii"
)
_KUBERNETES = "url isURL ip isIP cidr isCIDR find findAll isSorted sum authorizer transformList transformMap"
_FUNCTIONS = [*_COMMON.split(), *(each.name for each in libraries.OVERLOADS)]
_KUBERNETES_FUNCTIONS = _KUBERNETES.split()
_LIBRARY_METHODS = {each.name for each in libraries.OVERLOADS if each.is_method}
_NO_OVERLOAD = re.compile(r"(?:overloads found : \(\w+\)\.|overload for ')(\w+)")
_ALTERNATIVES = {
    **dict.fromkeys(("len", "length", "count"), "use size()"),
    **dict.fromkeys(("any", "some"), "use exists()"),
    "every": "use all()",
    "existsOne": "use exists_one()",
    "includes": "use `in`",
    "max": "use math.greatest()",
    "min": "use math.least()",
    "now": "there is no clock, so use stableFor to wait for a time",
}
_ONLY_TWO_LIBRARIES = "of Kubernetes' own CEL libraries, only quantity and semver are available here"
_SYNTAX_HINTS = {
    "=": "compare with ==",
    "and": "write && for and",
    "or": "write || for or",
    "not": "write ! for not",
    "@": "a JSONPath filter is written as list.exists(c, c.type == 'Ready')",
    "$": "the object is `self`",
}
_TOP_LEVEL_FIELDS = ("status", "spec", "metadata", "data", "kind", "apiVersion")


@dataclass(frozen=True)
class Undecided:
    """The result of an expression that is neither true nor false for this object.

    `why` and `key` may hold the object's values.
    """

    absent: bool  # it reads a missing or null field; if False, a value is unsuitable, such as a zero divisor
    why: str
    key: str | None = None  # the key that is missing, if the library names it


def validate(source: str, masked: bool) -> None:
    """Compile an expression, and raise InvalidCheck if that fails or it cannot give a bool."""
    _compile(source, masked)


def run(source: str, body: Json, masked: bool) -> bool | Undecided:
    """Evaluate an expression with the object as `self`.

    An expression that is true only because `all()` is true of an empty list is Undecided.
    Raises InvalidCheck if the expression itself is at fault. With `masked`, the error gives no details.
    """
    result = _run_without_nulls(source, body, masked)
    if result is True and (stricter := empty_lists.requiring_entries(source)) != source:
        return _run_without_nulls(stricter, body, masked) is True or Undecided(True, _ONLY_EMPTY)
    return result


def _run_without_nulls(source: str, body: Json, masked: bool) -> bool | Undecided:
    # As in Kubernetes' own CEL, a null field is absent. Otherwise `self.x != "bad"` would pass on it.
    try:
        result = _run(source, _convert(body, keep_nulls=False), masked)
    except InvalidCheck:
        # The library reports a null list entry like a wrong type, so run again without nulls to tell which.
        _run(source, _convert(body, keep_nulls=False, null_entry={}), masked)
        return Undecided(True, "an entry is null")
    if isinstance(result, Undecided) and result.absent and "null" in references.tokens(source):
        try:
            return _run(source, _convert(body, keep_nulls=True), masked)
        except InvalidCheck:
            return result
    return result


def _run(source: str, body: Json, masked: bool) -> bool | Undecided:
    program = _compile(source, masked)
    try:
        result = program.eval(data={"self": body})
        kind = result.type().name()
    except RuntimeError as error:
        if "Iteration budget" in str(error):
            raise InvalidCheck(
                "the CEL expression exceeds the iteration limit; use fewer nested loops"
            ) from None
        raise _invalid("fails", source, error, masked) from None
    if kind == "BOOL":
        return bool(result.value())
    if kind == "NULL":
        return Undecided(True, "the result is null")
    if kind != "ERROR":
        raise _not_bool(kind)
    text = _error_text(result.value())
    if missing := _NO_KEY.match(text):
        return Undecided(True, f"{missing[1]} is absent", missing[1])
    if why := next((why for sign, why in _ABSENT.items() if sign in text), None):
        return Undecided(True, why)
    if _UNSUITABLE.search(text):
        return Undecided(False, text)
    raise _invalid("does not fit the object's types", source, text, masked)


@functools.lru_cache(maxsize=256)
def _compile(source: str, masked: bool) -> "cel.Expression":
    try:
        checked = _environment(to_run=False).compile(source)
        program = _environment(to_run=True).compile(source)
    except (RuntimeError, TypeError) as error:  # TypeError: text that is not valid Unicode
        raise _invalid("does not compile", source, error, masked) from None
    if (kind := checked.return_type().name()) not in ("BOOL", "DYN"):
        raise _not_bool(kind)
    if function := type_checking.compared_with_field(source):
        raise InvalidCheck(f"the CEL expression compares a {function} with a field; use {function}() on both")
    return program


@functools.cache
def _environment(to_run: bool) -> "cel.Env":
    """Return the environment that checks types, or the one `to_run` in. `libraries` says why they differ."""
    try:
        from cel_expr_python import cel
    except ModuleNotFoundError:
        raise InvalidCheck("CEL needs the package cel-expr-python, which Windows on Arm lacks") from None
    from cel_expr_python.ext import (  # type: ignore[import-untyped]
        ext_bindings,
        ext_encoders,
        ext_lists,
        ext_math,
        ext_optional,
        ext_strings,
    )

    extensions = [
        ext_bindings.ExtBindings(),
        ext_encoders.ExtEncoders(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    functions = libraries.declarations(cel, to_run)
    return cel.NewEnv(variables={"self": cel.Type.DYN}, extensions=extensions, functions=functions)


def _convert(value: Any, keep_nulls: bool, null_entry: Json | None = None) -> Any:
    """Copy a value for the library.

    Drop null fields unless `keep_nulls`, and replace null list entries by `null_entry`.
    """
    if isinstance(value, dict):
        return {
            k: _convert(v, keep_nulls, null_entry) for k, v in value.items() if keep_nulls or v is not None
        }
    if isinstance(value, list):
        return [null_entry if v is None else _convert(v, keep_nulls, null_entry) for v in value]
    # One integer beyond 64 bits would make the library refuse the whole object.
    return float(value) if isinstance(value, int) and not -(2**63) <= value < 2**63 else value


def _error_text(error: object) -> str:
    """Return the first line of the library's error, without its status codes."""
    first = str(error).partition("\n")[0][:2000]
    return re.sub(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$| \(in container ''\)", "", first)


def _invalid(what: str, source: str, error: object, masked: bool) -> InvalidCheck:
    if masked:
        return InvalidCheck(f"the CEL expression {what}: the details are masked")
    detail = _with_advice(source, str(error), words.line(_error_text(error), 200))
    return InvalidCheck(f"the CEL expression {what}: {words.line(detail, 320)}")


def _not_bool(kind: str) -> InvalidCheck:
    return InvalidCheck(f"the CEL expression gives {kind.lower()}, not a bool; compare it with something")


def _with_advice(source: str, errors: str, first: str) -> str:
    """Add advice to the library's `first` error, whose own wording often points at the wrong thing.

    `errors` is the full text of all the errors.
    """
    parts = references.tokens(source)
    if undeclared := list(dict.fromkeys(_UNDECLARED.findall(errors))):
        called = {name for name, after in itertools.pairwise(parts) if after == "("}
        # An unknown macro also makes its variable unknown, and the library reports the variable first.
        if function := next((name for name in undeclared if name.rpartition(".")[2] in called), None):
            return _missing_function(function, parts, undeclared)
        return f"{first}; {_unknown_name(undeclared[0], parts)}"
    fix = None
    if "Syntax error" in first:
        fix = next((_SYNTAX_HINTS[token] for token in parts if token in _SYNTAX_HINTS), None)
    elif libraries.QUANTITY in first or libraries.SEMVER in first:
        fix = "compare two of a type with isGreaterThan(), isLessThan(), compareTo() or =="
    elif (method := _NO_OVERLOAD.search(first)) and method[1] in _LIBRARY_METHODS:
        first = f"{method[1]}() does not take a plain value"
        fix = "convert the text with quantity() or semver()"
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
    """Explain a call of a function that does not exist, or that takes other arguments."""
    name = function.rpartition(".")[2]
    space = next((each for each in (*_NAMESPACES, "sets") if each in undeclared and each in parts), None)
    if name in references.MACROS:
        return f"{name}() takes one variable and then an expression, as in list.{name}(x, x.ready)"
    if name in _FUNCTIONS and not space:
        return f"{name}() is not called like that: it takes other arguments, or is a method"
    missing = f"there is no function {f'{space}.' if space else ''}{name}()"
    if name in _ALTERNATIVES:
        return f"{missing}; {_ALTERNATIVES[name]}"
    if name in _KUBERNETES_FUNCTIONS or space == "sets":
        return f"{missing}; {_ONLY_TWO_LIBRARIES}"
    by_case = {each.casefold(): each for each in _FUNCTIONS}
    nearest = difflib.get_close_matches(name.casefold()[:100], by_case, n=1, cutoff=0.75)
    return f"{missing}; did you mean {by_case[nearest[0]]}()" if nearest else missing


def _unknown_name(name: str, parts: list[str]) -> str:
    """Suggest what to write in place of a name that is not a variable."""
    root = name.partition(".")[0]
    at = next((at for at, token in enumerate(parts) if token == root and parts[at - 1 : at] != ["."]), 0)
    variables = [parts[n + 2] for n in range(at - 2) if parts[n] in references.MACROS and parts[n + 1] == "("]
    if root == "sets":
        return f"there are no sets functions; {_ONLY_TWO_LIBRARIES}"
    if root == "now":
        return _ALTERNATIVES[root]
    if root in ("True", "False"):
        return f"write {root.lower()}, or '{root}' for a condition's status"
    if root in ("None", "nil"):
        return "write null"
    if at > 1 and parts[at - 1] in ("-", "/") and parts[at - 3 : at - 2] == ["."]:
        return (
            f"write a key with a {parts[at - 1]} in brackets, as in self.metadata.labels['a{parts[at - 1]}b']"
        )
    if root in _TOP_LEVEL_FIELDS:
        return f"the object is `self`, so write self.{name}"
    if root == name and at > 0 and parts[at - 1] in ("==", "!=", "[", ",", "(") and "self" in parts:
        return f"if it is text, write '{name}'"
    if variables:
        return f"the macro's variable is {variables[-1]}"
    return "the object is `self`"
