"""Parse the checks of `for` and `failWhen`. Any text gives a Check or an InvalidCheck, in linear time.

An error never repeats the expected value, which may be a Secret's.
"""

import functools
import json
import re
from dataclasses import dataclass

from applygate.checks import InvalidCheck as InvalidCheck
from applygate.checks.cel import references
from applygate.checks.jsonpath import dialect

MAX_LENGTH = 8192
NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")  # an expected value that is a number

_FORMS = "condition=TYPE[=STATUS], jsonpath={PATH}[=VALUE], cel=EXPRESSION, healthy, create or delete"
_TOKEN = re.compile(rf"\\.|{dialect.QUOTED}|.", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    """`condition=TYPE[=STATUS]`: met when that condition has that status."""

    text: str  # the check as it was written, here and in the classes below
    type: str
    status: str = "True"

    def as_json_path(self, conditions: str, masked: bool) -> str:
        """Write the equivalent `jsonpath=` check, for a list of conditions at another path."""
        status = self.status
        if masked:
            status = "STATUS"
        elif status.casefold() in ("true", "false", "unknown"):
            status = status.capitalize()  # unlike `condition=`, `jsonpath=` is case-sensitive
        path = f"{conditions}[?(@.type=={json.dumps(self.type)})].status"
        return f"jsonpath={{{path}}}={status}"


@dataclass(frozen=True)
class JsonPath:
    """`jsonpath=PATH[=VALUE]`: met when the path has a value, or when all its values are the given one."""

    text: str
    path: str
    value: str | None = None  # None: any value will do

    @property
    def steps(self) -> dialect.PathSteps:
        return dialect.read(self.path)


@dataclass(frozen=True)
class Create:
    """`create`: met when the object exists."""

    text: str


@dataclass(frozen=True)
class Delete:
    """`delete`: met when the object does not exist."""

    text: str


@dataclass(frozen=True)
class Healthy:
    """`healthy`: met when the object's built-in health is Current."""

    text: str


@dataclass(frozen=True)
class Cel:
    """`cel=EXPRESSION`: met when the expression, `source`, is true with the object as `self`."""

    text: str
    source: str


Check = Condition | JsonPath | Create | Delete | Healthy | Cel


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Check:
    """Parse the text of a check, or raise InvalidCheck. A CEL expression is not compiled here."""
    if len(text) > MAX_LENGTH:
        raise InvalidCheck(f"the check is longer than {MAX_LENGTH} characters; split it into several")
    keyword, equals, rest = text.strip().partition("=")
    match keyword.lower(), equals:
        case "create", "":
            return Create(text)
        case "delete", "":
            return Delete(text)
        case "healthy", "":
            return Healthy(text)
        case "condition", "=":
            return _condition(text, rest)
        case "jsonpath", "=":
            return _json_path(text, rest.strip())
        case "cel", "=":
            if not rest.strip():
                raise InvalidCheck("cel= has no expression; write it as cel=self.status.readyReplicas > 0")
            return Cel(text, rest.strip())
    if not equals and re.fullmatch(r"[A-Z][A-Za-z]{0,62}", keyword):
        raise InvalidCheck(f"{keyword} is not a check; did you mean condition={keyword}")
    raise InvalidCheck(f"not a check; write {_FORMS}")


def reads_status(check: Check) -> bool:
    """Return whether a condition, path or CEL check may read the object's status."""
    if isinstance(check, JsonPath):
        # A first step that is not a plain name, such as `..` or `*`, may lead to the status too.
        first = check.steps[0].text.removeprefix(".")
        return "status" in first or not first.strip("[]'\"").partition(".")[0].isidentifier()
    return isinstance(check, Condition) or (isinstance(check, Cel) and references.reads_status(check.source))


def _condition(text: str, rest: str) -> Condition:
    name, equals, status = (_unquote(part) for part in _unquote(rest).partition("="))
    if not name:
        raise InvalidCheck("condition= has no type; write it as condition=Ready")
    if equals and not status:
        raise InvalidCheck("the condition has no status after =; give one, or drop the = to wait for True")
    if re.search(r"[!<>|&,'\"]", name) or re.search(r"[=|&,'\"]", status):
        raise InvalidCheck(
            "condition= takes one type and one status, as in condition=Ready=False; use cel= for more"
        )
    return Condition(text, name, status or "True")


def _json_path(text: str, rest: str) -> JsonPath:
    if rest[:1] in ("'", '"') and rest[0] in rest[1:]:
        # Text pasted from a shell has quotes around the path, or around both path and value.
        closed = re.match(r"(['\"])(.*?)\1(?=\s*=|$)", rest, re.DOTALL)
        rest = closed[2] + rest[closed.end() :] if closed else rest
    path, value = _split_path_and_value(rest)
    if value is not None and (value.startswith("=") or path.endswith(("!", "<", ">"))):
        raise InvalidCheck("jsonpath= compares with a single =; use cel= for !=, < and >")
    dialect.read(path)
    if value is None:
        return JsonPath(text, path)
    if not value:
        raise InvalidCheck('no value after =; give one, write "" for the empty string, or drop the =')
    return JsonPath(text, path, _unquote(value))


def _split_path_and_value(text: str) -> tuple[str, str | None]:
    """Split at the first = outside braces, brackets and quotes. Without one, the value is None."""
    depth = 0
    for token in _TOKEN.finditer(text):
        if token[0] == "=" and depth <= 0:
            return text[: token.start()].strip(), text[token.end() :].strip()
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
    return text, None


def _unquote(text: str) -> str:
    text = text.strip()
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1].strip() if quoted else text
