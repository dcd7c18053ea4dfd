"""Text to documents, as kubectl splits a file: JSON values while there are some, then YAML."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from applygate.render import composing, limits, scalars, values
from applygate.render.errors import RenderError, TooLarge

_BLANK = re.compile(r"[ \t\r\n\ufeff]*")
_SEPARATOR = re.compile(r"^---", re.MULTILINE)
_CONTENT = re.compile(r"^[ \t]*[^#%\s]", re.MULTILINE)

_HINTS = {
    "found character that cannot start any token": "indent with spaces, and quote a leading @, ` or %",
    "did not find expected <document start>": "is a --- missing?",
    "mapping values are not allowed in this context": "check the indentation, and quote a value with ': '",
}


class Document(NamedTuple):
    """One parsed document, which need not be an object."""

    value: Any
    origin: str  # the source, the document's number and its first line


def documents(name: str, text: str, budget: limits.Budget, secret: bool) -> Iterator[Document]:
    """Yield each document that is not empty. Raises RenderError, with the line, for malformed text."""
    number = line = offset = 0
    while text.startswith(("{", "["), start := _skip_blanks(text, offset)):
        first_line = line + text.count("\n", offset, start)
        origin = _origin(name, number + 1, first_line)
        try:
            value, end = _JSON.raw_decode(text, start)
        except json.JSONDecodeError:
            break  # it may be YAML in flow style
        except RecursionError:
            raise TooLarge(f"{origin}: {limits.TOO_DEEP}") from None
        except ValueError as error:
            raise RenderError(f"{origin}: {error}") from None
        yield Document(value, origin)
        number = number + 1
        line = first_line + text.count("\n", start, end)
        offset = end
    if start < len(text):
        yield from _yaml_documents(name, text[offset:], budget, secret, number, line)


def position(name: str, before: str, documents_before: int = 0, lines_before: int = 0) -> str:
    """Spell the origin of the character after the text `before`, for a fault found ahead of the parser."""
    first, *others = _SEPARATOR.split(before)
    number = len(others) + (1 if _CONTENT.search(first) or not others else 0)
    return _origin(name, documents_before + number, lines_before + before.count("\n"))


def _yaml_documents(
    name: str, text: str, budget: limits.Budget, secret: bool, number: int, line: int
) -> Iterator[Document]:
    """Yield the documents of YAML text that comes after `number` documents and `line` lines."""
    # kubectl cuts at `---` before it parses, so `---#` separates, each document may have a byte order
    # mark, and the last line always ends.
    text = ("\n" + text).replace("\n\ufeff", "\n").replace("\n---#", "\n--- #")[1:]
    encoded = (text if text.endswith("\n") else text + "\n").encode(errors="surrogatepass")
    last_line = encoded.count(b"\n") - 1 if b"\r" not in encoded else len(encoded.splitlines()) - 1
    next_event = yaml.CBaseLoader(encoded).get_event
    documents_before = number
    inside = False
    try:
        next_event()
        while isinstance(next_event(), yaml.DocumentStartEvent):
            number = number + 1
            inside = True
            value, start = composing.Composer(next_event, budget, secret).compose()
            next_event()
            inside = False
            if value is not None:
                yield Document(value, _origin(name, number, line + start))
    except composing.Fault as fault:
        kind = TooLarge if fault.too_large else RenderError
        raise kind(f"{_origin(name, number, line + fault.line)}: {fault}") from None
    except yaml.reader.ReaderError as error:
        where = position(name, encoded[: error.position].decode(errors="ignore"), documents_before, line)
        raise RenderError(f"{where}: {error.reason}") from None
    except yaml.MarkedYAMLError as error:
        # libyaml's own words are fixed strings: they never quote the input.
        at = min(error.problem_mark.line if error.problem_mark else 0, last_line)
        problem = str(error.problem)
        if problem == "exceeded maximum nesting depth":  # newer libyaml looks ahead, and gets there first
            raise TooLarge(f"{_origin(name, number, line + at)}: {limits.TOO_DEEP}") from None
        if error.context and error.context_mark and error.context_mark.line < at:
            problem += f" {error.context} that starts on line {line + error.context_mark.line + 1}"
        if hint := _hint(problem, text, at):
            problem += f"; {hint}"
        raise RenderError(f"{_origin(name, number + (not inside), line + at)}: {problem}") from None


def _hint(problem: str, text: str, line: int) -> str | None:
    """Suggest a fix for a YAML error, since some causes are invisible or show only a line or two later."""
    nearby = text.split("\n", line + 1)[max(0, line - 2) : line + 1]
    for number, content in enumerate(nearby, 1 - len(nearby)):
        place = "on this line" if number == 0 else "just above"
        if ":\xa0" in content or content.lstrip(" -").startswith("\xa0"):
            return f"a no-break space stands for a space {place}"
        if content.lstrip().startswith(("//", "```")):
            return f"remove the // comment or Markdown fence {place}"
    return next((hint for start, hint in _HINTS.items() if problem.startswith(start)), None)


def _origin(name: str, number: int, line: int) -> str:
    return f"{name}, document {number}, line {line + 1}"


def _skip_blanks(text: str, offset: int) -> int:
    blanks = _BLANK.match(text, offset)
    return blanks.end() if blanks else offset


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs) and not all(values.same(value, result[key]) for key, value in pairs):
        raise ValueError("a key of this JSON document is repeated with another value")
    return result


def _json_float(text: str) -> int | float:
    return scalars.number(float(text))


def _json_integer(text: str) -> int | float:
    return scalars.number(int(text)) if len(text) <= 20 else _json_float(text)


_JSON = json.JSONDecoder(
    object_pairs_hook=_json_object,
    parse_float=_json_float,
    parse_int=_json_integer,
    parse_constant=_json_float,
)
