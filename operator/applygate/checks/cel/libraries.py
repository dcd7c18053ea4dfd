"""Kubernetes' CEL libraries for quantities and semantic versions.

The CEL library can check a custom type, but cannot hold a value of one. So an expression is checked with the
real types, and runs with each such value as bytes. Equal values have the same bytes, which makes `==` work.
"""

import decimal
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

QUANTITY = "kubernetes.Quantity"
SEMVER = "kubernetes.Semver"

_MAX_INT = 2**63 - 1
_ARITHMETIC = decimal.Context(prec=1000, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_NANO = Decimal("1e-9")
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(
    r"(?P<number>[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))"
    r"(?:(?P<binary>[KMGTPE])i|(?P<decimal>[numkMGTPE])|[eE](?P<exponent>[+-]?[0-9]{1,9}))?"
)

_NUMBER = r"(?:0|[1-9][0-9]{0,18})"
_IDENTIFIER = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"(?P<version>{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_IDENTIFIER}(?:\.{_IDENTIFIER})*)?)"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
_SEMVER_TAG = b"v"  # tells a version's bytes from a quantity's


class Overload(NamedTuple):
    """One signature of a function. The first parameter of a method is its receiver."""

    name: str
    parameters: tuple[str, ...]
    result: str
    run: Callable[..., Any]
    is_method: bool = True


def _quantity(text: str | int) -> bytes:
    match = _QUANTITY.fullmatch(str(text))
    if not match:
        raise ValueError("cannot convert the text to a quantity, such as 500m or 10Gi")
    amount = Decimal(match["number"])
    if match["binary"]:
        amount = _ARITHMETIC.multiply(amount, 1024 ** ("KMGTPE".index(match["binary"]) + 1))
        amount = min(max(amount, Decimal(-_MAX_INT)), Decimal(_MAX_INT))
    else:
        amount = _ARITHMETIC.scaleb(amount, _POWERS_OF_TEN.get(match["decimal"], int(match["exponent"] or 0)))
    if int(amount.as_tuple().exponent) < -9:
        amount = amount.quantize(_NANO, decimal.ROUND_UP, _ARITHMETIC)
    return _encode(amount)


def _encode(amount: Decimal) -> bytes:
    return str(_ARITHMETIC.normalize(amount) or 0).encode()


def _amount(value: bytes | int) -> Decimal:
    return Decimal(value if isinstance(value, int) else value.decode())


def _add(left: bytes, right: bytes | int) -> bytes:
    return _encode(_ARITHMETIC.add(_amount(left), _amount(right)))


def _subtract(left: bytes, right: bytes | int) -> bytes:
    return _encode(_ARITHMETIC.subtract(_amount(left), _amount(right)))


def _as_integer(value: bytes) -> int:
    amount = _amount(value)
    if not -_MAX_INT - 1 <= amount <= _MAX_INT or amount != int(amount):
        raise ValueError("cannot convert the quantity to an integer")
    return int(amount)


def _sign(value: bytes) -> int:
    return _compare(value, b"0")


def _semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        parts = [_without_leading_zeros(each) for each in text.removeprefix("v").split(".", 2)]
        # A short version cannot have a pre-release or build metadata.
        padding = ["0"] * (3 - len(parts)) if parts[-1].isdecimal() else []
        text = ".".join(parts + padding)
    match = _SEMVER.fullmatch(text)
    if not match:
        advice = "" if normalize else "; semver(text, true) also accepts v1.2"
        raise ValueError(f"cannot convert the text to a semantic version, such as 1.2.0{advice}")
    return _SEMVER_TAG + match["version"].encode()  # build metadata never counts in a comparison


def _without_leading_zeros(part: str) -> str:
    rest = part.lstrip("0")
    return rest if rest[:1].isdecimal() or not part else f"0{rest}"


def _precedence(value: bytes) -> tuple[list[int], bool, list[tuple[bool, int | bytes]]]:
    """Return a key that orders versions as semver.org does. It begins with major, minor and patch."""
    core, _, pre_release = value.removeprefix(_SEMVER_TAG).partition(b"-")
    identifiers: list[tuple[bool, int | bytes]] = [
        (False, int(each)) if each.isdigit() else (True, each) for each in pre_release.split(b".")
    ]
    return [int(each) for each in core.split(b".")], not pre_release, identifiers


def _compare(left: bytes, right: bytes) -> int:
    key: Callable[[bytes], Any] = _precedence if left.startswith(_SEMVER_TAG) else _amount
    return int(key(left) > key(right)) - int(key(left) < key(right))


def _succeeds(function: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: object) -> bool:
        try:
            function(*arguments)
        except ValueError:
            return False
        return True

    return test


OVERLOADS = (
    Overload("quantity", ("string",), QUANTITY, _quantity, is_method=False),
    Overload("isQuantity", ("string",), "bool", _succeeds(_quantity), is_method=False),
    # A CRD declares a quantity as int-or-string, so a field may hold 2 as well as "2".
    Overload("quantity", ("int",), QUANTITY, _quantity, is_method=False),
    Overload("isQuantity", ("int",), "bool", _succeeds(_quantity), is_method=False),
    # Kubernetes documents a method, and implements a function.
    Overload("sign", (QUANTITY,), "int", _sign),
    Overload("sign", (QUANTITY,), "int", _sign, is_method=False),
    Overload("isInteger", (QUANTITY,), "bool", _succeeds(_as_integer)),
    Overload("asInteger", (QUANTITY,), "int", _as_integer),
    Overload("asApproximateFloat", (QUANTITY,), "double", lambda value: float(_amount(value))),
    Overload("add", (QUANTITY, QUANTITY), QUANTITY, _add),
    Overload("add", (QUANTITY, "int"), QUANTITY, _add),
    Overload("sub", (QUANTITY, QUANTITY), QUANTITY, _subtract),
    Overload("sub", (QUANTITY, "int"), QUANTITY, _subtract),
    Overload("semver", ("string",), SEMVER, _semver, is_method=False),
    Overload("semver", ("string", "bool"), SEMVER, _semver, is_method=False),
    Overload("isSemver", ("string",), "bool", _succeeds(_semver), is_method=False),
    Overload("isSemver", ("string", "bool"), "bool", _succeeds(_semver), is_method=False),
    Overload("major", (SEMVER,), "int", lambda value: _precedence(value)[0][0]),
    Overload("minor", (SEMVER,), "int", lambda value: _precedence(value)[0][1]),
    Overload("patch", (SEMVER,), "int", lambda value: _precedence(value)[0][2]),
    *(
        overload
        for pair in ((QUANTITY, QUANTITY), (SEMVER, SEMVER))
        for overload in (
            Overload("compareTo", pair, "int", _compare),
            Overload("isGreaterThan", pair, "bool", lambda left, right: _compare(left, right) > 0),
            Overload("isLessThan", pair, "bool", lambda left, right: _compare(left, right) < 0),
        )
    ),
)


def declarations(cel: Any, to_run: bool) -> list[Any]:
    """Declare the functions with the module `cel`: with their real types, or `to_run` them on bytes."""

    def type_of(name: str) -> Any:
        if name in (QUANTITY, SEMVER):
            return cel.Type.BYTES if to_run else cel.Type.AbstractType(name)
        return getattr(cel.Type, name.upper())

    by_name: dict[str, dict[str, Any]] = {}  # as bytes, the comparisons of both types have one signature
    for each in OVERLOADS:
        parameters = [type_of(name) for name in each.parameters]
        signature = "_".join([each.name, str(each.is_method), *(type_.name() for type_ in parameters)])
        by_name.setdefault(each.name, {})[signature] = cel.Overload(
            signature, type_of(each.result), parameters, each.is_method, each.run if to_run else None
        )
    return [cel.FunctionDecl(name, list(overloads.values())) for name, overloads in by_name.items()]
