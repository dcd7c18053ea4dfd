"""The stored form of `status.inventory`: one line for each object. docs/formats.md gives the outline.

A line looks like `1 apps/v1 Deployment shop web Failed:Invalid c=Zm9vYmFy w=2 s`. Lines are strings because
the API server takes ten times as long to store structured entries.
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
# How much a line can grow after planning: by the longest state and reason, and by the tags of an apply.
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
    """An inventory line is malformed, or was written by a newer applygate."""


Wave = tuple[int, int]  # the phase and the wave number of an Order


class Order(NamedTuple):
    """An object's place in the order of applying.

    The order is stored, so that an object which has left the spec is still pruned in reverse order.
    """

    phase: int = 0  # 0, or the phase of a Helm hook, which comes before or after all waves
    wave: int = 0
    depth: int = 0  # the length of the object's longest chain of dependencies within its wave

    @property
    def phase_and_wave(self) -> Wave:
        return self.phase, self.wave


def wave_name(wave: Wave) -> str:
    """Return a wave's name in the status: `2`, or `pre/-5` for a hook."""
    phase, number = wave
    return f"{_PHASES[phase]}/{number}".removeprefix("/")


def wave_of(name: str) -> Wave:
    """Parse a name that `wave_name` returned."""
    phase, _, number = name.rpartition("/")
    return {word: each for each, word in _PHASES.items()}[phase], int(number)


@dataclass(frozen=True, slots=True)
class Entry:
    """What a set remembers of one object across restarts."""

    id: ObjectId
    version: str  # the API version, without the group
    state: State = "Pending"  # the result of the last apply
    reason: str = ""  # why the object is Failed or Skipped
    content_hash: str = ""  # of the manifest that was last applied or rejected
    fields_hash: str = ""  # of our managedFields entry after the last apply
    order: Order = Order()  # noqa: RUF009 - a tuple
    stalls: bool = False  # the apply error makes the set Stalled
    keep: bool = False  # the object is orphaned, never deleted
    leaving: bool = False  # the object is no longer in the spec
    foreign: bool = False  # the set uses the object without owning it, as with IfNotPresent
    secret: bool = False  # the manifest came from a Secret source, which may be gone before the prune
    redo: str = ""  # hash of the UID of a failed Job that is to run again
    values_hash: str = ""  # of the live values after the last apply; stored only while Applied
    by_hand: str = ""  # hash of the fields added with kubectl before the release; stored only while Applied
    old_status: str = ""  # fingerprint of a status with no generation, while it is older than the last apply
    # Whether a custom resource has passed as not judged since it last changed. applygate 0.2.0 stored None.
    passed: bool | None = None
    idle: bool = False  # the plan neither applies nor prunes nor waits for the object
    new: bool = False  # the last good release did not have the object
    adopted: bool = False  # the object existed before this set first applied it
    zero_replicas: bool = False  # the manifest that was last applied has `replicas: 0`
    create_time: int = 0  # when a Job with a TTL was about to be created, until the result is known

    @property
    def is_planned(self) -> bool:
        """Whether the plan has a step for the object."""
        return not (self.leaving or self.idle)

    @property
    def was_applied(self) -> bool:
        """Whether an apply has ever succeeded. A Job that expired before it was seen has no `fields_hash`."""
        return bool(self.fields_hash) or (self.state == "Applied" and not self.foreign)

    @property
    def api_version(self) -> str:
        return f"{self.id.group}/{self.version}" if self.id.group else self.version

    @property
    def identity(self) -> dict[str, str]:
        """The fields by which an entry of `status.objects` names the object."""
        namespace = {"namespace": self.id.namespace} if self.id.namespace else {}
        return {"apiVersion": self.api_version, "kind": self.id.kind, **namespace, "name": self.id.name}


def is_claim(entry: Entry | None) -> bool:
    """Return whether an entry keeps other sets from taking or pruning the object."""
    return entry is not None and not entry.leaving and not entry.foreign


def is_wanted(entry: Entry) -> bool:
    """Return whether the set has the object in its plan, but may not own the object."""
    return not entry.leaving and (entry.foreign or entry.state != "Applied")


class Decoded(NamedTuple):
    """The contents of one inventory line."""

    entry: Entry
    outcome: Outcome | None  # how a Job or a Pod ended, if it has


_PLAIN = re.compile(r"[-\w.~/:]*", re.ASCII)
_PASSED: dict[bool | None, str] = {True: "y", False: "n"}
_FLAGS = {
    "s": "stalls",
    "k": "keep",
    "l": "leaving",
    "x": "foreign",
    "m": "secret",
    "i": "idle",
    "n": "new",
    "t": "adopted",
    "z": "zero_replicas",
}


def encode(entry: Entry, outcome: Outcome | None = None) -> str:
    """Write an entry as one line.

    `outcome` is how a Job or a Pod ended. The outcome is stored because a TTL may delete the object. Tags are
    written in a fixed order, and left out if empty, zero or false. `decode` shows the field of each tag.
    """
    identity = (entry.api_version, entry.id.kind, entry.id.namespace or "-", entry.id.name)
    plain = _PLAIN.fullmatch("".join(identity))  # a shortcut, as `quote` is slow
    parts = [FORMAT, *(identity if plain else (quote(part, safe="/:") for part in identity))]
    parts.append(f"{entry.state}:{entry.reason}" if entry.reason else entry.state)
    values: tuple[object, ...] = entry.content_hash, entry.fields_hash, *entry.order, entry.redo, outcome
    # GROWTH need not count the tag `v`, since an Applied line is that much shorter than a Failed line.
    values += (entry.values_hash, entry.by_hand) if entry.state == "Applied" else ("", "")
    values += (entry.create_time, entry.old_status, _PASSED.get(entry.passed))
    parts += [f"{tag}={value}" for tag, value in zip("cfhwdrovaeup", values, strict=True) if value]
    parts += [tag for tag, name in _FLAGS.items() if getattr(entry, name)]
    return " ".join(parts)


class Encoder:
    """Encodes an inventory, and reuses the lines of the entries that have not changed since the last call."""

    def __init__(self) -> None:
        # None for an entry with an outcome, whose line is never reused
        self._entries: list[Entry | None] = []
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
    """Read one line. Raises Unreadable if the line is malformed or has a newer format.

    Unknown tags are skipped, so a later version may add tags without a new format.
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
        old_status=tags.get("u", ""),
        passed=tags["p"] == _PASSED[True] if "p" in tags else None,
        **{name: tag in tags for tag, name in _FLAGS.items()},
    )
    return Decoded(entry, cast(Outcome | None, tags.get("o")))
