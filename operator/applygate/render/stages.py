"""Read and patch objects in a worker process.

The objects are returned serialised, in a Parcel, so that the operator need not decode them between stages.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from applygate.model.objects import Json
from applygate.model.parcel import Parcel
from applygate.render import patching, reading
from applygate.render.manifests import Manifest, Source


class Staged(NamedTuple):
    """The objects after one stage of a render."""

    manifests: Parcel[Manifest]
    kinds: set[tuple[str, str]]  # each apiVersion and kind among them
    warnings: list[str]
    blank: Sequence[str] = ()  # the names of the sources that hold only whitespace


def read(inline: Sequence[Json], sources: Sequence[Source]) -> Staged:
    """Read the objects, as `reading.read` does."""
    blank: list[str] = []
    manifests = reading.read(inline, sources, blank.append)
    return Staged(Parcel(manifests), kinds(manifests), [], blank)


def patch(manifests: Sequence[Manifest], patches: Sequence[Json], documents: Mapping[str, Json]) -> Staged:
    """Patch the objects, as `patching.patch` does."""
    patched, warnings = patching.patch(manifests, patches, documents)
    return Staged(Parcel(patched), kinds(patched), warnings)


def kinds(manifests: Iterable[Manifest]) -> set[tuple[str, str]]:
    """Return each distinct apiVersion and kind among these objects."""
    return {(each.body["apiVersion"], each.body["kind"]) for each in manifests}
