"""Resolve YAML scalars as kubectl does, which follows neither YAML 1.1 nor 1.2 exactly.

Errors are ValueErrors that do not quote the scalar.
"""

import base64
import decimal
import math
import re
import struct

Scalar = str | int | float | bool | None

_CORE = "tag:yaml.org,2002:"
MERGE_TAG = f"{_CORE}merge"


def _spellings(value: Scalar, *words: str) -> dict[str, Scalar]:
    return {spelling: value for word in words for spelling in (word.lower(), word, word.upper())}


_WORDS = {
    **_spellings(True, "Y", "Yes", "True", "On"),
    **_spellings(False, "N", "No", "False", "Off"),
    **_spellings(None, "", "~", "Null"),
    **_spellings(math.inf, ".Inf", "+.Inf"),
    **_spellings(-math.inf, "-.Inf"),
    **_spellings(math.nan, ".NaN"),
}
_NUMBER_STARTS = frozenset("+-.0123456789")
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_FRACTION = re.compile(r"\.[0-9]+(?:_[0-9]+)*(?:[eE][-+]?[0-9]+(?:_[0-9]+)*)?")
_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}


def plain(text: str) -> Scalar:
    """Resolve an unquoted scalar with no tag to a boolean, null, a number or text."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _NUMBER_STARTS or (text[0] == "." and not _FRACTION.fullmatch(text)):
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match[1] else 0)
        if -(2**63) <= integer < (2**63 if text[0] == "+" else 2**64):
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(fraction := float(digits)):
        return fraction
    return text


def tagged(text: str, tag: str) -> Scalar:
    """Resolve a scalar by its tag. A tag that kubectl does not know is ignored, and the result is text."""
    name = tag[len(_CORE) :] if tag.startswith(_CORE) else ""
    if name == "binary":
        try:
            return base64.b64decode("".join(text.split()), validate=True).decode()
        except ValueError:
            raise ValueError("!!binary must be base64 of UTF-8 text; drop the tag to keep base64") from None
    if name not in _TYPES:
        return text
    value = plain(text)
    if type(value) not in _TYPES[name]:
        raise ValueError(f"the value does not fit its tag !!{name}")
    return float(value) if name == "float" and isinstance(value, int) else value


def number(value: int | float) -> int | float:
    """Convert a number as kubectl sends it: an integer when whole and within 64 signed bits, else a float."""
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("JSON has no infinity or NaN; quote the value if it is text")
        if not value.is_integer():
            return value
        value = int(decimal.Decimal(repr(value)))
    return value if -(2**63) <= value < 2**63 else float(value)


def key(value: object) -> str:
    """Convert a map's key, which has been resolved like a value, to text."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return _float_key(value)
    if value is None:
        raise ValueError("a key is null; quote it if it is text")
    raise ValueError("a key is a map or a list; is a {{ placeholder }} left unrendered?")


def _float_key(value: float) -> str:
    """Format a float as Go's shortest %g of a 32-bit float does."""
    if not abs(value) < 3.4e38:
        raise ValueError("a key is a number out of range; quote it if it is text")
    single = struct.pack("f", value)
    candidates = (f"{struct.unpack('f', single)[0]:.{digits}e}" for digits in range(9))
    shortest = next(text for text in candidates if struct.pack("f", float(text)) == single)
    exponent = int(shortest.partition("e")[2])
    return f"{decimal.Decimal(shortest):f}" if -4 <= exponent < 6 else shortest
