"""Keeps secret values out of messages and diffs. All masking goes through this module.

Mask a text before shortening it, since half a value is no longer recognised. The work is linear in the size
of the values and of the text.

`places` knows where an object holds secrets, and `search` finds those values in a text, however they are
quoted.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Generic, TypeVar, TypeVarTuple

from applygate.model import fields
from applygate.model.masking import places, search
from applygate.model.objects import Json, Path

T = TypeVar("T")
Args = TypeVarTuple("Args")
MASK = "***"
_PART_HASH = re.compile(r"(?<=-pack-secrets-)[0-9a-f]{12}")


class _Known:
    """A set of secret values and mistyped keys, which is collected and indexed when a text first needs it."""

    def __init__(self, collect: Callable[[], places.Found]) -> None:
        self._collect = collect

    def __reduce__(self) -> tuple[type["_Known"], tuple[Callable[[], places.Found]]]:
        return _Known, (functools.partial(places.Found, *self.found),)

    @functools.cached_property
    def found(self) -> places.Found:
        return self._collect()

    @functools.cached_property
    def index(self) -> search.Index:
        return search.Index(search.quoted_forms(self.found.values | self.found.keys))


@dataclass(frozen=True)
class Secrets:
    """The values that no message may show. An instance is cheap to create, and `|` joins two."""

    _known: tuple[_Known, ...] = ()
    _names: tuple[str, ...] = ()  # object names are never masked, since a mask there would reveal the value

    @classmethod
    def of(cls, *bodies: Json | None, whole: bool = False) -> "Secrets":
        """Return the secrets of these versions of one object.

        With `whole`, everything but its identity is secret.
        """
        there = [fields.authored(body) for body in bodies if body]
        names = {body["metadata"].get(key) for body in there for key in ("name", "namespace")}
        known = _Known(lambda: places.find(there, whole))
        return cls((known,), tuple(name for name in names if name and isinstance(name, str)))

    @classmethod
    def among(cls, bodies: Callable[[], Iterable[Json]]) -> "Secrets":
        """Return the values of the Secrets among these objects, for masking messages about other objects.

        Short values are left out, because they would mostly match by chance.
        """

        def collect() -> places.Found:
            values = places.find(bodies(), whole=False).values
            return places.Found({value for value in values if len(value) >= search.SHORT}, set())

        return cls((_Known(collect),))

    @classmethod
    def listed(cls, values: Iterable[str]) -> "Secrets":
        """Return exactly these values as secrets."""
        return cls((_Known(lambda: places.Found(set(values), set())),))

    def __or__(self, other: "Secrets") -> "Secrets":
        return replace(self, _known=self._known + other._known, _names=self._names + other._names)

    def mask(self, text: str) -> str:
        """Return the text with MASK in place of each secret, however the secret is quoted."""
        indexes = [each.index for each in self._known if text and any(each.found)]
        return search.replace(text, indexes, self._names, MASK) if indexes else text

    def is_mistyped(self, key: object) -> bool:
        """Return whether a key really holds a value, as `password:VALUE` does when the space is missing."""
        return any(key in each.found.keys for each in self._known)

    def spell(self, path: Path) -> str:
        """Format a field's path for a message, with mistyped keys masked."""
        return fields.spell(tuple(MASK if self.is_mistyped(part) else part for part in path))


def conceal(body: Json, whole: bool, hide: Callable[[object], object]) -> Json:
    """Return a copy with `hide(value)` in place of each secret value, and of each annotation of a Secret.

    With `whole`, only the keys and the identity are left.
    """
    return places.Walk(hide, hide, hide, notes=True).object(body, whole)


def mask(text: str, values: Iterable[str]) -> str:
    """Replace each of these values in the text with MASK."""
    return Secrets.listed(values).mask(text)


def without_mistyped_keys(text: str, values: Iterable[object]) -> str:
    """Mask each key, at any depth of these values, that really holds a value."""
    return mask(text, places.find([{"all": list(values)}], whole=True).keys)


def without_part_hashes(text: str) -> str:
    """Mask the hash in the name of each Secret that `pack` wrote, since the hash could be used to test a
    guess.
    """
    return _PART_HASH.sub(MASK, text)


def without_text(error: Exception) -> BaseException:
    """Return an exception with the traceback of an error but without its text, which may quote a secret."""
    return Exception(type(error).__name__).with_traceback(error.__traceback__)


_guarded: ContextVar[Sequence[Secrets]] = ContextVar("guarded", default=())


@contextlib.contextmanager
def guarding(secrets: Secrets) -> Iterator[None]:
    """Make `before_cut` mask these secrets within the block.

    Health rules shorten the text that they quote in many places, and know nothing of secrets.
    """
    guarded = [*_guarded.get(), secrets]
    token = _guarded.set(guarded)
    try:
        yield
    finally:
        _guarded.reset(token)
        guarded.clear()  # a task that started in the block has a copy of the context


def keeping_guard(function: Callable[[*Args], T]) -> Callable[[*Args], T]:
    """Bind a function to the secrets that are guarded now, so that a worker process masks them too."""
    if not _guarded.get():
        return function
    return _Guarded(_all_guarded(), function).call


@dataclass(frozen=True)
class _Guarded(Generic[*Args, T]):
    """A function and the secrets to guard while it runs. Unlike a closure, an instance can be pickled."""

    secrets: Secrets
    function: Callable[[*Args], T]

    def call(self, *args: *Args) -> T:
        with guarding(self.secrets):
            return self.function(*args)


def _all_guarded() -> Secrets:
    return functools.reduce(Secrets.__or__, _guarded.get(), Secrets())


def before_cut(text: str) -> str:
    """Mask the guarded secrets in a text that is about to be shortened or reflowed."""
    return _all_guarded().mask(text)
