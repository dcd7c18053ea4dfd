"""Parses the resources that a command line names, as `KIND/NAME...` or as `KIND NAME...`."""

from collections.abc import Sequence
from typing import NamedTuple

import typer

from applygate.model import names

SHORT = {names.SET_KIND: "mset", names.GATE_KIND: "gate"}
_KINDS = {
    spelling: kind
    for kind, short in SHORT.items()
    for word in (kind.lower(), names.PLURALS[kind], short, f"{short}s")
    for spelling in (word, f"{word}.{names.GROUP}", f"{word}.{names.VERSION}.{names.GROUP}")
}


class Named(NamedTuple):
    """A kind and a name."""

    kind: str
    name: str


def our_kind(word: str) -> str | None:
    """Return ManifestSet or WaitGate if the word is one of their names, or else None."""
    return _KINDS.get(word.lower())


def split(words: Sequence[str]) -> list[Named]:
    """Pair each name with its kind as typed. A word that fits neither form gets an empty name."""
    if len(words) > 1 and not any("/" in word for word in words):
        return [Named(words[0], name) for name in words[1:]]
    return [Named(kind, name) for kind, _, name in (word.partition("/") for word in words)]


def sets_and_gates(words: Sequence[str]) -> list[Named]:
    """Return the sets and gates that the words name, each once. Raises BadParameter for anything else."""
    found = []
    for kind, name in split(words):
        if kind.lower() not in _KINDS or not name or "/" in name:
            typed = f"{kind}/{name}" if name else kind
            raise typer.BadParameter(f"{typed!r} is not mset/NAME or gate/NAME", param_hint="KIND/NAME")
        found.append(Named(_KINDS[kind.lower()], name))
    return list(dict.fromkeys(found))


def one(words: Sequence[str]) -> Named:
    """Return the single set or gate that the words name."""
    first, *others = sets_and_gates(words)
    if others:
        raise typer.BadParameter("this command takes only one", param_hint="KIND/NAME")
    return first


def one_set(words: Sequence[str]) -> str:
    """Return the name of the single set that the words name."""
    kind, name = one(words)
    if kind != names.SET_KIND:
        raise typer.BadParameter(f"{name} is a gate, and only a set has releases", param_hint="mset/NAME")
    return name
