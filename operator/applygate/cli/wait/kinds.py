"""Resolves the kind in an argument as kubectl does, and explains a kind that is not served."""

import difflib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from applygate.cli import subjects
from applygate.cli.wait.targets import Target
from applygate.kube import resources
from applygate.kube.kind_index import ServedKind
from applygate.kube.resources import Resource
from applygate.model import objects
from applygate.probes import kind_info


class Resolved(NamedTuple):
    """The resources that a target stands for. Empty if the kind is not served."""

    resources: Sequence[Resource] = ()
    is_category: bool = False
    passed_over: Sequence[Resource] = ()  # kinds of other groups that have the same name


class Unserved(NamedTuple):
    """Why a target's kind is not served."""

    message: str
    is_mistake: bool  # no CRD could bring the kind, so waiting is pointless


def find(target: Target, served: Sequence[ServedKind]) -> Resolved:
    """Resolve a target's kind. If several kinds have the name, the first in discovery wins."""
    if target.api_version:
        wanted = target.api_version, target.kind
        exact = [
            each.resource for each in served if (each.resource.api_version, each.resource.kind) == wanted
        ]
        return Resolved(exact[:1])
    word = target.kind.casefold()
    if not target.name and (members := _preferred([each for each in served if word in each.categories])):
        return Resolved(members, is_category=True)
    if found := next(filter(None, map(_preferred, _candidates(word, served))), None):
        # A built-in kind such as `pods` or `events` needs no warning.
        return Resolved(found[:1], passed_over=found[1:] if "." in found[0].group else ())
    ours = resources.OURS.get(subjects.our_kind(word) or "")
    return Resolved([each.resource for each in served if each.resource == ours])


def _candidates(word: str, served: Sequence[ServedKind]) -> Iterator[list[ServedKind]]:
    """Yield the kinds that match each reading of `NAME[.VERSION][.GROUP]`, the strictest reading first."""
    name, _, rest = word.partition(".")
    named = [each for each in served if name in each.names]
    version, dot, group = rest.partition(".")
    readings = [([each for each in named if each.resource.version == version], group)] if dot else []
    for kinds, group in (*readings, (named, rest)):
        exact = [each for each in kinds if group and each.resource.group == group]
        for fitting in (exact, [each for each in kinds if each.resource.group.startswith(group)]):
            yield [each for each in fitting if name not in each.short_names]
            yield fitting


def _preferred(kinds: Sequence[ServedKind]) -> list[Resource]:
    """Return each kind once, in the version that discovery lists first."""
    found: dict[tuple[str, str], Resource] = {}
    for each in kinds:
        found.setdefault(each.resource.group_kind, each.resource)
    return list(found.values())


def explain(target: Target, served: Sequence[ServedKind]) -> Unserved:
    """Say that a kind is not served, what may have been meant, and whether a CRD could
    still bring the kind.
    """
    if target.api_version:
        group, _ = objects.split_api_version(target.api_version)
        hint = kind_info.hint(target.api_version, target.kind, served)
        return Unserved(f"the server has no {target.kind} in {target.api_version}{hint}", "." not in group)
    word = target.kind.casefold()
    name, _, rest = word.partition(".")
    message = f"the server has no kind {target.kind!r}"
    if any(word in each.categories for each in served):
        return Unserved(
            f"{target.kind!r} stands for several kinds, and takes -l or --all in place of a name", True
        )
    if same := _preferred([each for each in served if name in each.names]):
        return Unserved(f"{message}; did you mean {same[0].full_name}", not _may_be_custom(rest))
    known = sorted({word for each in served for word in each.names | each.categories})
    typos = [each for each in known if _is_typo(name, each)]
    close = difflib.get_close_matches(name, typos or known, n=1, cutoff=0 if typos else 0.8)
    message += f"; did you mean {close[0]}" if close else ""
    if rest or not typos or subjects.our_kind(word):
        return Unserved(message, bool(rest) and not _may_be_custom(rest))
    return Unserved(f"{message}? To wait for its CRD, add the group, as in {target.kind}.example.com", True)


def _may_be_custom(rest: str) -> bool:
    """Return whether the text after a kind's name may be a CRD's group, which always has a dot."""
    version, _, group = rest.partition(".")
    is_version = version[:1] == "v" and version[1:2].isdecimal()
    return "." in (group if is_version else rest)


def _is_typo(typed: str, known: str) -> bool:
    """Return whether two letters are swapped or, in a longer word, one letter is wrong, missing or extra."""
    ours = typed
    theirs = known
    while ours and ours[0] == theirs[:1]:
        ours = ours[1:]
        theirs = theirs[1:]
    if len(typed) > 2 and ours[1::-1] + ours[2:] == theirs:
        return True
    # Short names are too close to each other to allow more than a swap.
    return len(typed) > 3 and (ours[1:] in (theirs[1:], theirs) or ours == theirs[1:])
