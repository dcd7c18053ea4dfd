"""One YAML document's events to JSON values: no recursion, and no alias expanded before it is paid for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import orjson
from yaml import events

from applygate.render import limits, scalars, values

_NO_KEY: Any = object()
_MERGE: Any = object()
_OPEN: Any = object()
_IDENTITY = ("apiVersion", "kind", "metadata")


class Fault(Exception):
    """A problem on a line, counted from 0. The caller knows the source and the document."""

    def __init__(self, problem: str, line: int, too_large: bool = False) -> None:
        super().__init__(problem)
        self.line = line
        self.too_large = too_large


class Composed(NamedTuple):
    """A document's value, and the line where it starts, counted from 0."""

    value: Any
    line: int


class _Collection:
    """A map or a list that has been opened, and not closed yet."""

    __slots__ = ("anchor", "count_before", "key", "key_event", "merged", "start", "value")

    def __init__(self, start: Any, value: Any, count_before: int) -> None:
        self.start = self.key_event = start
        self.value = value
        self.count_before = count_before  # how many values the document had when it opened
        self.key = _NO_KEY  # in a map, the key that waits for its value
        self.anchor: list[Any] | None = None  # its record in `Composer._anchors`, completed when it closes
        self.merged: set[str] | None = None  # keys that came from `<<`, which the map may override


class Composer:
    """Builds the value of one document from the parser's events."""

    def __init__(self, next_event: Callable[[], Any], budget: limits.Budget, secret: bool) -> None:
        self._next_event = next_event
        self._budget = budget
        self._secret = secret
        self._stack: list[_Collection] = []  # the open collections, outermost first
        self._anchors: dict[str, list[Any]] = {}  # name: [value, how many values it holds]
        self._aliased = 0  # how many values aliases have added
        self._aliased_bytes = 0

    def compose(self) -> Composed:
        """Read the events of one document and return its value, or raise Fault."""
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
                    return Composed(value, event.start_mark.line)

                parent = stack[-1]
                if parent.key is _NO_KEY and type(parent.value) is dict:
                    parent.key = value if type(value) is str and value != "<<" else _key(value, event)
                    parent.key_event = event
                    continue
                count += 1
                if count > allowed:
                    raise Fault(limits.TOO_MANY_VALUES, event.start_mark.line, too_large=True)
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
            raise Fault(str(error), event.start_mark.line) from None

    def _open(self, event: Any, empty: Any, count: int) -> None:
        if len(self._stack) >= limits.MAX_DEPTH:
            raise Fault(limits.TOO_DEEP, event.start_mark.line, too_large=True)
        collection = _Collection(event, empty, count)
        if event.anchor is not None:
            collection.anchor = self._anchors[event.anchor] = [_OPEN, 0]
        self._stack.append(collection)

    def _expand(self, event: Any, count: int) -> tuple[Any, int]:
        """Return a copy of the value that an alias names, and how many values are inside it."""
        line = event.start_mark.line
        # The name is not shown: an unquoted password that starts with * is read as an alias.
        if event.anchor not in self._anchors:
            raise Fault("an alias names no anchor of this document; quote a value that starts with *", line)
        value, size = self._anchors[event.anchor]
        if value is _OPEN:
            raise Fault("an anchor contains an alias to itself", line)
        written = count - self._aliased
        self._aliased += size - 1
        if self._aliased > max(limits.ALIAS_FLOOR, written * limits.MAX_ALIAS_RATIO):
            problem = f"aliases make the document more than {limits.MAX_ALIAS_RATIO} times larger"
            raise Fault(problem, line, too_large=True)
        if count + size > self._budget.values:
            raise Fault(limits.TOO_MANY_VALUES, line, too_large=True)
        try:
            encoded = orjson.dumps(value)
        except orjson.JSONEncodeError:
            raise Fault(limits.TOO_DEEP, line, too_large=True) from None
        self._aliased_bytes += len(encoded)
        if self._aliased_bytes > self._budget.size:
            raise Fault(limits.TOO_MANY_BYTES, line, too_large=True)
        return orjson.loads(encoded) if isinstance(value, dict | list) else value, size - 1

    def _merge(self, parent: _Collection, value: Any) -> None:
        """Carry out a `<<` key. It may not change a key that the map already has."""
        line = parent.key_event.start_mark.line
        incoming: dict[str, Any] = {}
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise Fault("<< takes a map, or a list of maps", line)
            incoming |= source
        parent.merged = parent.merged or set()
        for key, item in incoming.items():
            if key not in parent.value:
                parent.value[key] = item
                parent.merged.add(key)
            elif not values.same(parent.value[key], item):
                raise Fault(
                    f"<< would overwrite {self._describe_key(key)}, set above it; put one << first", line
                )

    def _set_repeated_key(self, parent: _Collection, value: Any) -> None:
        """Take a key again: it may override one from `<<`, and must otherwise have the same value."""
        if parent.merged and parent.key in parent.merged:
            parent.merged.remove(parent.key)
            parent.value[parent.key] = value
        elif not values.same(parent.value[parent.key], value):
            problem = f"{self._describe_key(parent.key)} is repeated with another value"
            if len(self._stack) == 1 and parent.key in _IDENTITY:
                problem += "; is a --- missing between two objects?"
            raise Fault(problem, parent.key_event.start_mark.line)

    def _describe_key(self, key: str) -> str:
        """Name a key for a message, unless it may be part of a secret."""
        # After a forgotten `|`, the lines of a Secret's value are read as keys.
        in_data = any(collection.key in ("data", "stringData") for collection in self._stack[:-1])
        root = self._stack[0].value
        in_config_map = isinstance(root, dict) and root.get("kind") == "ConfigMap"
        return "a key" if self._secret or (in_data and not in_config_map) else f"the key {key[:80]!r}"


def _key(value: Any, event: Any) -> Any:
    """Return a map's key as text, or _MERGE for a `<<` that is not quoted."""
    if value != "<<":
        return scalars.key(value)
    if type(event) is not events.ScalarEvent:
        return value
    return _MERGE if event.tag == scalars.MERGE_TAG or (event.tag is None and not event.style) else value
