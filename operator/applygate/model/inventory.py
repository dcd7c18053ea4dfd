"""The stored form of `status.inventory`: one line for each object. docs/formats.md specifies it.

    1 apps/v1 Deployment shop web Failed:Invalid c=Zm9vYmFy w=2 s

Strings, because the API server takes ten times as long over structured entries.
"""

import functools
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast, get_args
from urllib.parse import quote, unquote

from applygate.model.objects import ObjectId, interned, split_api_version

FORMAT = "1"
State = Literal["Pending", "Applied", "Failed", "Skipped"]
Outcome = Literal["Succeeded", "Failed"]
# What a line can grow by once planned: the longest state and reason, and every tag that comes later.
GROWTH = len("Failed:NamespaceNotFound c=12345678 f=12345678 s") - len("Pending")
# The phases of Helm's hooks. All other objects have the phase 0.
PRE = -1
POST = 1
TEST = 2
PRE_DELETE = 3
POST_DELETE = 4
_PHASES = {
    PRE: "pre",
    0: "",
    POST: "post",
    TEST: "test",
    PRE_DELETE: "pre-delete",
    POST_DELETE: "post-delete",
}


class Unreadable(ValueError):
    """A line that this version did not write, and must not guess at."""


class Order(NamedTuple):
    """An object's place in the order of applying.

    It is stored, so that an object which has left the spec is still pruned in its turn.
    """

    phase: int = 0  # any other is of Helm's hooks, before or after all waves
    wave: int = 0
    depth: int = 0  # the longest chain of dependencies below it, within its wave


Wave = tuple[int, int]  # the first two parts of an Order


def wave_name(wave: Wave) -> str:
    """Spell a wave as status shows it: `2`, or `pre/-5` for a hook."""
    return f"{_PHASES[wave[0]]}/{wave[1]}".removeprefix("/")


def wave_of(name: str) -> Wave:
    """Return the wave that `wave_name` gave this name."""
    phase, _, number = name.rpartition("/")
    return {word: each for each, word in _PHASES.items()}[phase], int(number)


@dataclass(frozen=True, slots=True)
class Entry:
    """What a set remembers of one object across restarts."""

    id: ObjectId
    version: str  # the API version, without the group
    state: State = "Pending"  # how its last apply ended
    reason: str = ""  # why it is Failed or Skipped
    content_hash: str = ""  # of what was last applied, or refused
    fields_hash: str = ""  # of our managedFields entry after that apply
    order: Order = Order()  # noqa: RUF009 - a tuple
    stalls: bool = False  # the failure needs a person
    keep: bool = False  # orphan it, never delete it
    leaving: bool = False  # no longer in the spec
    foreign: bool = False  # the set uses it and does not own it, as with IfNotPresent
    secret: bool = False  # it came from a Secret source, which may be gone by the time it is pruned
    redo: str = ""  # hash of the UID of a failed Job that is to run again
    values_hash: str = ""  # of the live values after that apply; stored only while it is Applied
    by_hand: str = ""  # hash of the fields that people held when its release began; stored likewise
    old_status: bool = False  # its status is from before that apply, and names no generation
    idle: bool = False  # the plan leaves it as it is, neither applied nor pruned nor waited for
    new: bool = False  # the last good release did not have it
    adopted: bool = False  # it existed before this set first applied it
    zero_replicas: bool = False  # the manifest that was last applied has `replicas: 0`
    create_time: int = 0  # when the create of a Job with a TTL became due, until the result is known

    @property
    def is_planned(self) -> bool:
        """Whether the plan has a step for it."""
        return not (self.leaving or self.idle)

    @property
    def api_version(self) -> str:
        return f"{self.id.group}/{self.version}" if self.id.group else self.version


def is_claim(entry: Entry | None) -> bool:
    """Whether an entry keeps other owners from taking or pruning its object."""
    return entry is not None and not entry.leaving and not entry.foreign


def is_wanted(entry: Entry) -> bool:
    """Whether an entry is of an object that its owner has in its plan, and may not hold."""
    return not entry.leaving and (entry.foreign or entry.state != "Applied")


class Decoded(NamedTuple):
    """All that one line holds."""

    entry: Entry
    outcome: Outcome | None  # how a Job or a Pod ended, if it has


_PLAIN = re.compile(r"[-\w.~/:]*", re.ASCII)
_FLAGS = {
    "s": "stalls",
    "k": "keep",
    "l": "leaving",
    "x": "foreign",
    "m": "secret",
    "u": "old_status",
    "i": "idle",
    "n": "new",
    "t": "adopted",
    "z": "zero_replicas",
}


def encode(entry: Entry, outcome: Outcome | None = None) -> str:
    """Write an entry as one line.

    `outcome` is how a Job or a Pod ended. It is observed, and stored here because a TTL may delete the
    object.
    """
    identity = (entry.api_version, entry.id.kind, entry.id.namespace or "-", entry.id.name)
    plain = _PLAIN.fullmatch("".join(identity))  # this runs for every object on every pass
    parts = [FORMAT, *(identity if plain else (quote(part, safe="/:") for part in identity))]
    parts.append(f"{entry.state}:{entry.reason}" if entry.reason else entry.state)
    values: tuple[object, ...] = entry.content_hash, entry.fields_hash, *entry.order, entry.redo, outcome
    # An Applied line is shorter than a Failed one by more than `v` takes, so GROWTH holds. Few have `a`.
    values += (entry.values_hash, entry.by_hand) if entry.state == "Applied" else ("", "")
    values += (entry.create_time,)
    parts += [f"{tag}={value}" for tag, value in zip("cfhwdrovae", values, strict=True) if value]
    parts += [tag for tag, name in _FLAGS.items() if getattr(entry, name)]
    return " ".join(parts)


class Encoder:
    """Encodes one inventory again and again. An entry that is the same object as last time costs nothing."""

    def __init__(self) -> None:
        self._entries: list[Entry | None] = []  # None for one with an outcome, which may change by itself
        self._lines: list[str] = []

    def lines(self, entries: Iterable[Entry], outcomes: Mapping[ObjectId, Outcome]) -> list[str]:
        known = dict(zip(map(id, self._entries), self._lines, strict=True))
        listed = list(entries)
        self._lines = [
            encode(each, outcomes[each.id]) if each.id in outcomes else known.get(id(each)) or encode(each)
            for each in listed
        ]
        self._entries = [None if each.id in outcomes else each for each in listed]
        return self._lines.copy()


_shared_order = functools.lru_cache(Order)


def decode(line: str) -> Decoded:
    """Read one line. Raises Unreadable if it is malformed or of a newer format.

    Tags that we do not know are skipped, so a later version may add some without a new format.
    """
    try:
        format_, api_version, kind, namespace, name, result, *rest = map(unquote, line.split(" "))
        state, _, reason = result.partition(":")
        tags = {tag: value for tag, _, value in (each.partition("=") for each in rest)}
        order = _shared_order(*(int(tags.get(tag, 0)) for tag in "hwd"))
        create_time = int(tags.get("e", 0))
    except ValueError:
        raise Unreadable(f"malformed inventory line {line!r}") from None
    if format_ != FORMAT or state not in get_args(State):
        raise Unreadable(f"inventory line {line!r} was written by a newer applygate")
    group, version = split_api_version(api_version)
    entry = Entry(
        id=interned(ObjectId(group, kind, "" if namespace == "-" else namespace, name)),
        version=sys.intern(version),
        state=cast(State, sys.intern(state)),
        reason=reason,
        content_hash=tags.get("c", ""),
        fields_hash=tags.get("f", ""),
        order=order,
        redo=tags.get("r", ""),
        values_hash=tags.get("v", ""),
        by_hand=tags.get("a", ""),
        create_time=create_time,
        **{name: tag in tags for tag, name in _FLAGS.items()},
    )
    return Decoded(entry, cast(Outcome | None, tags.get("o")))
