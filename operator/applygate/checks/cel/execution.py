"""Runs CEL. The library limits iterations but not time or memory: call this in a worker process."""

import functools
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from applygate.checks import words
from applygate.checks.cel import error_advice, references
from applygate.checks.errors import InvalidCheck
from applygate.model.objects import Json

if TYPE_CHECKING:
    from cel_expr_python import cel  # type: ignore[import-untyped]

_NO_KEY = re.compile(r'Key not found in map : "?(.*?)"?$', re.DOTALL)
_ABSENT = {
    "Index error": "an index is out of range",
    "optional.none()": "an optional has no value",
    "null_type": "a value is null",
}
# The expression is sound, and another value may suit it.
_UNSUITABLE = re.compile(
    "divide by zero|modulus by zero|cannot convert|conversion failed|overflow|greater than"
)


@dataclass(frozen=True)
class Undecided:
    """The result of an expression that is neither true nor false on this object.

    `why` and `key` may hold the object's values.
    """

    absent: bool  # something that it reads is missing or null; otherwise a value does not suit it
    why: str
    key: str | None = None  # the key that is missing, if the library names it


def validate(source: str, masked: bool) -> None:
    """Compile an expression, and raise InvalidCheck if that fails or it cannot give a bool."""
    _compile(source, masked)


def run(source: str, body: Json, masked: bool) -> bool | Undecided:
    """Evaluate an expression with the object as `self`.

    Raises InvalidCheck if the expression itself is at fault. With `masked`, the error gives no details.
    """
    # As in Kubernetes' own CEL, a null field is absent. Otherwise `self.x != "bad"` would pass on it.
    try:
        result = _run(source, _convert(body, keep_nulls=False), masked)
    except InvalidCheck:
        # The library reports a null entry as it does a wrong type, so see whether nulls are to blame.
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
        program = _environment().compile(source)
    except (RuntimeError, TypeError) as error:  # TypeError: text that is not valid Unicode
        raise _invalid("does not compile", source, error, masked) from None
    if (kind := program.return_type().name()) not in ("BOOL", "DYN"):
        raise _not_bool(kind)
    return program


@functools.cache
def _environment() -> "cel.Env":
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
    return cel.NewEnv(variables={"self": cel.Type.DYN}, extensions=extensions)


def _convert(value: Any, keep_nulls: bool, null_entry: Json | None = None) -> Any:
    """Copy a value for the library. Null fields go unless `keep_nulls`; null entries become `null_entry`."""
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
    detail = error_advice.explain(source, str(error), words.line(_error_text(error), 200))
    return InvalidCheck(f"the CEL expression {what}: {words.line(detail, 320)}")


def _not_bool(kind: str) -> InvalidCheck:
    return InvalidCheck(f"the CEL expression gives {kind.lower()}, not a bool; compare it with something")
