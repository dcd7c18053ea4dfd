"""What a release has created, changed and pruned, as `status.history[].changes` records it.

Each object is one line of text, such as `Deployment shop/web (app: shop:1 -> shop:2)`, because the API server
takes ten times as long to store structured entries.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from applygate.model import objects, text
from applygate.model.objects import Json, ObjectId

Action = Literal["created", "changed", "unchanged", "pruned"]
RECORDED: tuple[Action, ...] = ("created", "changed", "pruned")
_MOST_LINES = 30
_MOST_IMAGES = 4  # of one object
_IMAGE_BYTES = 160
_DEEPEST = 6  # levels below an object at which containers are looked for
_NONE = "none"
_IMAGE = re.compile(r"(\S+): (\S+) -> (\S+)")
_LINE = re.compile(r"(.*?)(?: \((\S+: \S+ -> .*)\))?", re.DOTALL)


class Image(NamedTuple):
    """A container's image before and after a write. An empty image means that there was no such container."""

    container: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.container}: {self.before or _NONE} -> {self.after or _NONE}"


class Change(NamedTuple):
    """What happened to one object."""

    action: Action
    subject: str  # the object, as `str(ObjectId)` names it
    images: tuple[Image, ...] = ()

    @property
    def kind(self) -> str:
        return self.subject.partition(" ")[0]

    @property
    def line(self) -> str:
        return f"{self.subject} ({', '.join(map(str, self.images))})" if self.images else self.subject


def of(action: Action, id_: ObjectId, images: tuple[Image, ...] = ()) -> Change:
    """Build the change of an object."""
    return Change(action, str(id_), images)


def changed_images(before: Json | None, after: Json) -> tuple[Image, ...]:
    """Return the containers whose image differs between two versions of an object."""
    old = dict(_images((before or {}).get("spec"), _DEEPEST))
    new = dict(_images(after.get("spec"), _DEEPEST))
    found = (Image(name, old.get(name, ""), new.get(name, "")) for name in new | old)
    return tuple(each for each in found if each.before != each.after)[:_MOST_IMAGES]


def _images(spec: Any, depth: int) -> Iterator[tuple[str, str]]:
    """Yield the name and image of each container in a spec, or in a Pod template below the spec."""
    if not isinstance(spec, dict) or not depth:
        return
    for key, value in spec.items():
        if key not in ("containers", "initContainers") or not isinstance(value, list):
            yield from _images(value, depth - 1)
            continue
        for container in value:
            name = objects.dig(container, "name")
            image = objects.dig(container, "image")
            if isinstance(name, str) and isinstance(image, str):
                yield _word(name), _word(image)


def _word(value: str) -> str:
    return "".join(text.shorten(value, _IMAGE_BYTES).split())


def read(stored: Json | None) -> list[Change]:
    """Parse the `changes` of a history entry."""
    found = []
    for action in RECORDED:
        for line in (stored or {}).get(action) or ():
            parts = _LINE.fullmatch(line)
            assert parts
            matches = filter(None, map(_IMAGE.fullmatch, (parts[2] or "").split(", ")))
            images = (Image(*("" if word == _NONE else word for word in each.groups())) for each in matches)
            found.append(Change(action, parts[1], tuple(images)))
    return found


def added(stored: Json | None, new: Iterable[Change]) -> Json:
    """Return a history entry's `changes` with more of them. What does not fit is only counted."""
    by_subject = {each.subject: each for each in read(stored)}
    for change in new:
        if change.action in RECORDED:
            by_subject.setdefault(change.subject, change)
    ranked = sorted(by_subject.values(), key=_rank)
    listed = ranked[:_MOST_LINES]
    omitted = (stored or {}).get("omitted", 0) + len(ranked) - len(listed)
    fields: Json = {action: [each.line for each in listed if each.action == action] for action in RECORDED}
    return {key: value for key, value in (fields | {"omitted": omitted}).items() if value}


def counted_only(stored: Json | None) -> Json | None:
    """Reduce a history entry's `changes` to their number."""
    return {"omitted": len(read(stored)) + stored.get("omitted", 0)} if stored else stored


def _rank(change: Change) -> tuple[bool, bool, bool]:
    """Put first what matters most to a rollback: Secrets and CRDs, then deletions, then images."""
    is_sensitive = change.kind in (objects.SECRET[1], objects.CRD[1])
    return not is_sensitive, change.action != "pruned", not change.images
