"""What `-f` names: ManifestSets, and the objects that `kubectl apply` would send with them."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import pydantic

from applygate.model import base, manifestset, names, objects, text
from applygate.model.objects import Json, ObjectId
from applygate.render import placing, reading, targets
from applygate.render.errors import RenderError
from applygate.render.manifests import Manifest, Source

_SET = (names.GROUP, names.SET_KIND)


@dataclass(frozen=True)
class Written:
    """A set as the file has it."""

    key: names.Key
    spec: manifestset.Spec
    notes: dict[str, str]  # its annotations


@dataclass(frozen=True)
class Contents:
    """The sets of some files, and all the other objects in them."""

    sets: list[Written]
    beside: dict[ObjectId, Json]


def read(filenames: Sequence[str]) -> list[Manifest]:
    """The objects of these files, of which at least one must be a set. `-` is standard input."""
    sources = [
        Source("standard input", sys.stdin.buffer.read())
        if name == "-"
        else Source(name, Path(name).read_bytes())
        for name in filenames
    ]
    manifests = reading.read([], sources)
    if not has_set(manifests):
        where = ", ".join(source.name for source in sources)
        raise RenderError(
            f"there is no ManifestSet in {where}. `applygate pack` makes one of plain manifests"
        )
    return manifests


def has_set(manifests: Sequence[Manifest]) -> bool:
    """Whether any of these objects is a ManifestSet."""
    return any(objects.identify(each.body).group_kind == _SET for each in manifests)


def sort(manifests: Sequence[Manifest], asked: str | None, default: str) -> Contents:
    """Tell the sets from the rest. `asked` is the namespace of `-n`, and `default` the context's."""
    contents = Contents([], {})
    for manifest in placing.place(manifests, asked or default, targets.presumed_namespaced):
        id_ = objects.identify(manifest.body)
        if id_.group_kind != _SET:
            contents.beside[id_] = manifest.body
        elif asked and id_.namespace != asked:
            raise RenderError(f"{manifest.origin}: {id_} is not in the namespace {asked}, which -n names")
        else:
            contents.sets.append(
                Written(names.Key(*id_[2:]), spec_of(manifest), objects.annotations(manifest.body))
            )
    return contents


def spec_of(manifest: Manifest) -> manifestset.Spec:
    """A set's spec, read as strictly as the server does: a misspelt field must not count as absent."""
    if manifest.body["apiVersion"] != names.API_VERSION:
        raise RenderError(f"{manifest.origin}: a ManifestSet's apiVersion is {names.API_VERSION}")
    raw = orjson.dumps(_without_nulls(manifest.body.get("spec")))
    try:
        return manifestset.Spec.model_validate_json(raw, strict=True, extra="forbid")
    except pydantic.ValidationError as error:
        raise RenderError(f"{manifest.origin}: {text.some(base.problems(error, 'spec'))}") from None


def _without_nulls(value: Any) -> Any:
    """Drop nulls as the server does: from the fields that the CRD describes, not from inline manifests."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = ((key, item) for key, item in value.items() if item is not None)
    return {key: item if key == "manifests" else _without_nulls(item) for key, item in kept}
