"""Parses the objects to wait for from kubectl's arguments and selectors."""

from collections.abc import Sequence
from typing import NamedTuple

import typer

from applygate.cli import subjects


class Selectors(NamedTuple):
    """The flags that select objects in place of names."""

    labels: str | None = None
    fields: str | None = None
    everything: bool = False
    all_namespaces: bool = False

    @property
    def choose(self) -> bool:
        """Whether the flags select objects. `-A` alone only says where to look."""
        return self.everything or self.labels is not None or self.fields is not None


class Target(NamedTuple):
    """One object, or the selected objects of a kind or a category. The kind may not be served yet."""

    kind: str  # as typed, such as `deploy`; from a file, the exact kind
    name: str | None = None
    namespace: str | None = None  # only set for an object from a file
    api_version: str | None = None  # only set for an object from a file
    has_crd: bool = False  # the files also have the kind's CRD, so the kind is not misspelt


def from_words(words: Sequence[str], selectors: Selectors) -> list[Target]:
    """Read `KIND/NAME...`, `KIND[,KIND] NAME...`, or with a selector `KIND[,KIND]`. Raises BadParameter."""
    if not words:
        raise _bad("say what to wait for, such as deploy/web, pods -l app=web, or -f FILE")
    if len(words) == 1 and "/" not in words[0]:
        if not selectors.choose:
            raise _bad(
                f"{words[0]!r} needs a name, as in {words[0]}/NAME, or else -l, --field-selector or --all"
            )
        return [Target(kind) for kind in _kinds(words[0])]
    found = []
    for kinds, name in subjects.split(words):
        if not kinds or not name or "/" in name:
            typed = f"{kinds}/{name}" if name else kinds
            raise _bad(f"{typed!r} is not mset/NAME or gate/NAME, nor another KIND/NAME such as deploy/web")
        found += [Target(kind, name) for kind in _kinds(kinds)]
    if selectors.labels is not None or selectors.fields is not None:
        raise _bad("a name cannot be used with a selector; join several kinds with commas, as in pods,svc")
    if selectors.all_namespaces:
        raise _bad(
            "a name cannot be used with --all-namespaces; use -n, or --field-selector metadata.name=NAME"
        )
    return list(dict.fromkeys(found))


def _kinds(word: str) -> list[str]:
    kinds = word.split(",")
    if not all(kind.partition(".")[0].strip() for kind in kinds):
        raise _bad(f"{word!r} has an empty kind")
    return list(dict.fromkeys(kinds))


def _bad(message: str) -> typer.BadParameter:
    return typer.BadParameter(message, param_hint="KIND/NAME")
