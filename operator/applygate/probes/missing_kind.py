"""What to say of a kind that is not served. Its CRD may be on its way, or the target may be misspelt."""

import difflib
from collections.abc import Sequence

from applygate.checks import words
from applygate.kube.kind_index import ServedKind
from applygate.model import objects

_MOST_NAMED = 3


def explain(api_version: str, kind: str, served: Sequence[ServedKind]) -> str:
    """Say that the kind is waited for, and name the served kinds that may have been meant."""
    return words.line(f"waiting for {api_version} to serve this kind{hint(api_version, kind, served)}")


def hint(api_version: str, kind: str, served: Sequence[ServedKind]) -> str:
    """Name the served kinds that may have been meant, as a suffix for a message. It is empty if none."""
    group, _ = objects.split_api_version(api_version)
    name = kind.casefold()
    # The index may be a moment behind, and still have the very kind that has just gone.
    others = [
        each for each in served if (each.resource.api_version, each.resource.kind) != (api_version, kind)
    ]
    found = [each.resource for each in others if name in each.names]
    if not found:
        in_group = {each.resource.kind.casefold() for each in others if each.resource.group == group}
        close = difflib.get_close_matches(name, sorted(in_group), n=1, cutoff=0.85)
        found = [each.resource for each in others if each.resource.kind.casefold() in close]
    found = (
        [each for each in found if each.api_version == api_version]
        or [each for each in found if each.group == group]
        or found
    )
    preferred = {each.group_kind: each for each in reversed(found)}  # discovery lists that version first
    meant = [f"{each.api_version} {each.kind}" for each in reversed(preferred.values())]
    return f"; did you mean {' or '.join(meant[:_MOST_NAMED])}" if meant else ""
