"""Parse text into documents as kubectl does: first any JSON values, and then the rest as YAML."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson
import yaml
from yaml import events

from applygate.render import limits, scalars, values
from applygate.render.errors import RenderError, TooLarge

_BLANK = re.compile(r"[ \t\r\n\ufeff]*")
_SEPARATOR = re.compile(r"^---", re.MULTILINE)
_CONTENT = re.compile(r"^[ \t]*[^#%\s]", re.MULTILINE)

_HINTS = {
    "found character that cannot start any token": "indent with spaces, and quote a leading @, ` or %",
    "did not find expected <document start>": "is a --- missing?",
    "mapping values are not allowed in this context": "check the indentation, and quote a value with ': '",
}

# Sentinels, which no parsed value can equal.
_NO_KEY: Any = object()  # a map is waiting for its next key
_MERGE: Any = object()  # the key is `<<`
_OPEN: Any = object()  # an anchor's collection has not been closed yet
_IDENTITY = ("apiVersion", "kind", "metadata")


class Document(NamedTuple):
    """One parsed document, which need not be a Kubernetes object."""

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
        number += 1
        line = first_line + text.count("\n", start, end)
        offset = end
    if start < len(text):
        yield from _yaml_documents(name, text[offset:], budget, secret, number, line)


def position(name: str, before: str, documents_before: int = 0, lines_before: int = 0) -> str:
    """Describe the position after the text `before`, for an error that the parser did not find itself."""
    first, *others = _SEPARATOR.split(before)
    number = len(others) + (1 if _CONTENT.search(first) or not others else 0)
    return _origin(name, documents_before + number, lines_before + before.count("\n"))


def _yaml_documents(
    name: str, text: str, budget: limits.Budget, secret: bool, number: int, line: int
) -> Iterator[Document]:
    """Yield the documents of YAML text that comes after `number` documents and `line` lines."""
    # kubectl splits at `---` before it parses. So `---#` is a separator, each document may have a byte order
    # mark, and the last line always ends in a line break.
    text = ("\n" + text).replace("\n\ufeff", "\n").replace("\n---#", "\n--- #")[1:]
    encoded = (text if text.endswith("\n") else text + "\n").encode(errors="surrogatepass")
    last_line = encoded.count(b"\n") - 1 if b"\r" not in encoded else len(encoded.splitlines()) - 1
    next_event = yaml.CBaseLoader(encoded).get_event
    documents_before = number
    inside = False
    try:
        next_event()
        while isinstance(next_event(), yaml.DocumentStartEvent):
            number += 1
            inside = True
            value, start = _Composer(next_event, budget, secret).compose()
            next_event()
            inside = False
            if value is not None:
                yield Document(value, _origin(name, number, line + start))
    except _YamlError as error:
        kind = TooLarge if error.too_large else RenderError
        raise kind(f"{_origin(name, number, line + error.line)}: {error}") from None
    except yaml.reader.ReaderError as error:
        where = position(name, encoded[: error.position].decode(errors="ignore"), documents_before, line)
        raise RenderError(f"{where}: {error.reason}") from None
    except yaml.MarkedYAMLError as error:
        # libyaml's messages are fixed strings that never quote the input, so they cannot leak a secret.
        at = min(error.problem_mark.line if error.problem_mark else 0, last_line)
        problem = str(error.problem)
        if problem == "exceeded maximum nesting depth":  # a newer libyaml reaches its own limit first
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


class _YamlError(Exception):
    """An error on a line, counted from 0. The caller adds the source's name and the document's number."""

    def __init__(self, problem: str, line: int, too_large: bool = False) -> None:
        super().__init__(problem)
        self.line = line
        self.too_large = too_large


class _Collection:
    """A map or a list that has been opened, and not closed yet."""

    __slots__ = ("anchor", "count_before", "key", "key_event", "merged", "start", "value")

    def __init__(self, start: Any, value: Any, count_before: int) -> None:
        self.start = start  # the event that opened the collection
        self.key_event = start
        self.value = value
        self.count_before = count_before  # how many values the document had when it opened
        self.key = _NO_KEY  # in a map, the key that waits for its value
        self.anchor: list[Any] | None = None  # its record in `_Composer._anchors`, completed on closing
        self.merged: set[str] | None = None  # keys that came from `<<`, which the map may override


class _Composer:
    """Build the value of one YAML document from libyaml's events.

    It uses no recursion, and checks the size limits before it expands an alias.
    """

    def __init__(self, next_event: Callable[[], Any], budget: limits.Budget, secret: bool) -> None:
        self._next_event = next_event
        self._budget = budget
        self._secret = secret
        self._stack: list[_Collection] = []  # the open collections, outermost first
        self._anchors: dict[str, list[Any]] = {}  # name: [value, how many values it holds]
        self._aliased = 0  # how many values aliases have added
        self._aliased_bytes = 0

    def compose(self) -> tuple[Any, int]:
        """Read one document, and return its value and its first line, counted from 0. Raises _YamlError."""
        stack = self._stack
        next_event = self._next_event
        allowed = self._budget.values
        count = 0
        event: Any = None
        try:
            while True:
                event = next_event()
                kind = type(event)
                if kind is events.ScalarEvent:
                    if event.tag is not None:
                        value: Any = scalars.tagged(event.value, event.tag)
                    else:
                        value = event.value if event.style else scalars.plain(event.value)
                    if event.anchor is not None:
                        self._anchors[event.anchor] = [value, 1]
                elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
                    self._open(event, {} if kind is events.MappingStartEvent else [], count)
                    continue
                elif kind is events.AliasEvent:
                    value, added = self._expand(event, count)
                    count += added
                else:
                    closed = stack.pop()
                    value = closed.value
                    event = closed.start
                    if closed.anchor is not None:
                        closed.anchor[:] = value, count - closed.count_before + 1
                if not stack:
                    return value, event.start_mark.line

                parent = stack[-1]
                if parent.key is _NO_KEY and type(parent.value) is dict:
                    parent.key = value if type(value) is str and value != "<<" else _map_key(value, event)
                    parent.key_event = event
                    continue
                count += 1
                if count > allowed:
                    raise _YamlError(limits.TOO_MANY_VALUES, event.start_mark.line, too_large=True)
                if type(value) is int or type(value) is float:
                    value = scalars.number(value)
                if parent.key is _NO_KEY:
                    parent.value.append(value)
                elif parent.key is _MERGE:
                    self._merge(parent, value)
                elif parent.key in parent.value:
                    self._set_repeated_key(parent, value)
                else:
                    parent.value[parent.key] = value
                parent.key = _NO_KEY
        except ValueError as error:
            raise _YamlError(str(error), event.start_mark.line) from None

    def _open(self, event: Any, empty: Any, count: int) -> None:
        if len(self._stack) >= limits.MAX_DEPTH:
            raise _YamlError(limits.TOO_DEEP, event.start_mark.line, too_large=True)
        collection = _Collection(event, empty, count)
        if event.anchor is not None:
            collection.anchor = self._anchors[event.anchor] = [_OPEN, 0]
        self._stack.append(collection)

    def _expand(self, event: Any, count: int) -> tuple[Any, int]:
        """Return a copy of the value that an alias names, and how many values are inside it."""
        line = event.start_mark.line
        # The name is not shown: an unquoted password that starts with * is read as an alias.
        if event.anchor not in self._anchors:
            raise _YamlError(
                "an alias names no anchor of this document; quote a value that starts with *", line
            )
        value, size = self._anchors[event.anchor]
        if value is _OPEN:
            raise _YamlError("an anchor contains an alias to itself", line)
        written = count - self._aliased
        self._aliased += size - 1
        if self._aliased > max(limits.ALIAS_FLOOR, written * limits.MAX_ALIAS_RATIO):
            problem = f"aliases make the document more than {limits.MAX_ALIAS_RATIO} times larger"
            raise _YamlError(problem, line, too_large=True)
        if count + size > self._budget.values:
            raise _YamlError(limits.TOO_MANY_VALUES, line, too_large=True)
        try:
            encoded = orjson.dumps(value)
        except orjson.JSONEncodeError:
            raise _YamlError(limits.TOO_DEEP, line, too_large=True) from None
        self._aliased_bytes += len(encoded)
        if self._aliased_bytes > self._budget.size:
            raise _YamlError(limits.TOO_MANY_BYTES, line, too_large=True)
        return orjson.loads(encoded) if isinstance(value, dict | list) else value, size - 1

    def _merge(self, parent: _Collection, value: Any) -> None:
        """Apply a `<<` merge key. It may not change a key that the map already has."""
        line = parent.key_event.start_mark.line
        incoming: dict[str, Any] = {}
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise _YamlError("<< takes a map, or a list of maps", line)
            incoming |= source
        parent.merged = parent.merged or set()
        for key, item in incoming.items():
            if key not in parent.value:
                parent.value[key] = item
                parent.merged.add(key)
            elif not values.same(parent.value[key], item):
                raise _YamlError(
                    f"<< would overwrite {self._describe_key(key)}, set above it; put one << first", line
                )

    def _set_repeated_key(self, parent: _Collection, value: Any) -> None:
        """Handle a repeated key: it may override a key from `<<`, and must otherwise have the same value."""
        if parent.merged and parent.key in parent.merged:
            parent.merged.remove(parent.key)
            parent.value[parent.key] = value
        elif not values.same(parent.value[parent.key], value):
            problem = f"{self._describe_key(parent.key)} is repeated with another value"
            if len(self._stack) == 1 and parent.key in _IDENTITY:
                problem += "; is a --- missing between two objects?"
            raise _YamlError(problem, parent.key_event.start_mark.line)

    def _describe_key(self, key: str) -> str:
        """Name a key for a message, unless it may be part of a secret."""
        # After a forgotten `|`, the lines of a Secret's value are read as keys.
        in_data = any(collection.key in ("data", "stringData") for collection in self._stack[:-1])
        root = self._stack[0].value
        in_config_map = isinstance(root, dict) and root.get("kind") == "ConfigMap"
        return "a key" if self._secret or (in_data and not in_config_map) else f"the key {key[:80]!r}"


def _map_key(value: Any, event: Any) -> Any:
    """Return a map's key as text, or _MERGE for a `<<` that is not quoted."""
    if value != "<<":
        return scalars.key(value)
    if type(event) is not events.ScalarEvent:
        return value
    return _MERGE if event.tag == scalars.MERGE_TAG or (event.tag is None and not event.style) else value
