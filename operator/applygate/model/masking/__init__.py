"""Keeps secret values out of messages and diffs. All masking goes through this module.

Mask a text before you cut it: half a value is no longer recognised. The work is linear in the size of the
values and of the text.

`places` knows where an object holds secrets, `spellings` how a message may quote one, and `search` finds
those in a text.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Generic, TypeVar, TypeVarTuple

from applygate.model import fields
from applygate.model.masking import places, search, spellings
from applygate.model.objects import Json, Path

T = TypeVar("T")
Args = TypeVarTuple("Args")
MASK = "***"
_PART_HASH = re.compile(r"(?<=-pack-secrets-)[0-9a-f]{12}")


class _Known:
    """Values and mistyped keys. They are collected and indexed when a text first needs them."""

    def __init__(self, collect: Callable[[], places.Found]) -> None:
        self._collect = collect

    def __reduce__(self) -> tuple[type["_Known"], tuple[Callable[[], places.Found]]]:
        return _Known, (functools.partial(places.Found, *self.found),)

    @functools.cached_property
    def found(self) -> places.Found:
        return self._collect()

    @functools.cached_property
    def index(self) -> search.Index:
        return search.Index(spellings.of(self.found.values | self.found.keys))


@dataclass(frozen=True)
class Secrets:
    """What no message may show. One is cheap to make, and `|` joins two."""

    _known: tuple[_Known, ...] = ()
    _names: tuple[str, ...] = ()  # shown even if a value is part of them, or the mask would give it away

    @classmethod
    def of(cls, *bodies: Json | None, whole: bool = False) -> "Secrets":
        """The secrets of these versions of one object. With `whole`, that is all but its identity."""
        there = [fields.authored(body) for body in bodies if body]
        names = {body["metadata"].get(key) for body in there for key in ("name", "namespace")}
        known = _Known(lambda: places.find(there, whole))
        return cls((known,), tuple(name for name in names if name and isinstance(name, str)))

    @classmethod
    def among(cls, bodies: Callable[[], Iterable[Json]]) -> "Secrets":
        """The Secrets' values in these objects, for messages about others.

        Short ones are left out: there, they would mostly match by chance.
        """

        def collect() -> places.Found:
            values = places.find(bodies(), whole=False).values
            return places.Found({value for value in values if len(value) >= search.SHORT}, set())

        return cls((_Known(collect),))

    def __or__(self, other: "Secrets") -> "Secrets":
        return replace(self, _known=self._known + other._known, _names=self._names + other._names)

    def mask(self, text: str) -> str:
        """The text with MASK in place of each secret, however that is spelled."""
        indexes = [each.index for each in self._known if text and any(each.found)]
        return search.replace(text, indexes, self._names, MASK) if indexes else text

    def is_mistyped(self, key: object) -> bool:
        """Whether this key is really a value, as `word:VALUE` is where a space was forgotten."""
        return any(key in each.found.keys for each in self._known)

    def spell(self, path: Path) -> str:
        """Spell a field's path for a message."""
        return fields.spell(tuple(MASK if self.is_mistyped(part) else part for part in path))


def conceal(body: Json, whole: bool, hide: Callable[[object], object]) -> Json:
    """A copy with `hide(value)` in place of each secret value, and of each annotation of a Secret.

    With `whole`, only the keys and the identity are left.
    """
    return places.Walk(hide, hide, hide, notes=True).object(body, whole)


def secret_values(body: Json, whole: bool = False) -> set[str]:
    """Collect the values of an object that must never be shown. A Secret's come plain and in base64."""
    found = places.find([body], whole)
    return found.values | found.keys


def mask(text: str, values: Iterable[str]) -> str:
    """Replace each of these values in the text with MASK."""
    return Secrets((_Known(lambda: places.Found(set(values), set())),)).mask(text)


def without_mistyped_keys(text: str, values: Iterable[object]) -> str:
    """Mask each key at any depth of these values that is really a mistyped value."""
    return mask(text, places.find([{"all": list(values)}], whole=True).keys)


def without_part_hashes(text: str) -> str:
    """Mask the hash in the name of each Secret that `pack` wrote, since a guess can be tested against it."""
    return _PART_HASH.sub(MASK, text)


def without_text(error: Exception) -> BaseException:
    """An unexpected error's traceback for the log, without its text, which may quote a value."""
    return Exception(type(error).__name__).with_traceback(error.__traceback__)


_guarded: ContextVar[Sequence[Secrets]] = ContextVar("guarded", default=())


@contextlib.contextmanager
def guarding(secrets: Secrets) -> Iterator[None]:
    """Have `before_cut` mask these secrets within this block.

    Health rules shorten what they quote in many places, and know nothing of secrets.
    """
    guarded = [*_guarded.get(), secrets]
    token = _guarded.set(guarded)
    try:
        yield
    finally:
        _guarded.reset(token)
        guarded.clear()  # a task that began in the block has a copy of the context


def keeping_guard(function: Callable[[*Args], T]) -> Callable[[*Args], T]:
    """The function, bound to the secrets that are guarded now, so that a worker process masks them too."""
    if not _guarded.get():
        return function
    return _Guarded(_all_guarded(), function).call


@dataclass(frozen=True)
class _Guarded(Generic[*Args, T]):
    """A function and the secrets to guard while it runs. Unlike a closure, it pickles."""

    secrets: Secrets
    function: Callable[[*Args], T]

    def call(self, *args: *Args) -> T:
        with guarding(self.secrets):
            return self.function(*args)


def _all_guarded() -> Secrets:
    return functools.reduce(Secrets.__or__, _guarded.get(), Secrets())


def before_cut(text: str) -> str:
    """Mask a text that is about to be shortened or reflowed, if that happens within `guarding`."""
    return _all_guarded().mask(text)
