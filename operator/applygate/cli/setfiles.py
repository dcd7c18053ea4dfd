"""Reads ManifestSets from files, along with the objects that `kubectl apply` would send with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import pydantic

from applygate.cli import files, options, terminal
from applygate.model import base, manifestset, names, objects, text
from applygate.model.objects import Json, ObjectId, dig
from applygate.render import parts, placing, reading, targets, validating
from applygate.render.errors import RenderError
from applygate.render.manifests import Manifest, Source

_SET = (names.GROUP, names.SET_KIND)

# Metadata of an exported set that describes its past. A copied `rollback-to` would be carried out again.
_OF_THE_ORIGINAL = (names.LAST_APPLIED, names.ROLLBACK_TO, names.OWNER_NAME, names.OWNER)


@dataclass(frozen=True)
class SetFile:
    """A ManifestSet from a file."""

    key: names.Key
    spec: manifestset.Spec
    notes: dict[str, str]  # the set's annotations


@dataclass(frozen=True)
class Contents:
    """The ManifestSets of some files, and all their other objects."""

    sets: list[SetFile]
    beside: dict[ObjectId, Json]


def read(paths: options.Paths) -> list[Manifest]:
    """Return the objects in the paths of `-f`.

    Raises RenderError unless there is a ManifestSet among them.
    """
    sources = files.read(paths).sources
    manifests = reading.read([], sources)
    if not has_set(manifests):
        where = ", ".join(source.name for source in sources)
        raise RenderError(
            f"there is no ManifestSet in {where}. `applygate pack` makes one of plain manifests"
        )
    return manifests


def has_set(manifests: Sequence[Manifest]) -> bool:
    """Return whether any of these objects is a ManifestSet."""
    return any(objects.identify(each.body).group_kind == _SET for each in manifests)


def sort(manifests: Sequence[Manifest], asked: str | None, default: str) -> Contents:
    """Separate the sets from the other objects.

    `asked` is the namespace of `-n`, and `default` the context's.
    """
    contents = Contents([], {})
    for manifest in placing.place(manifests, asked or default, targets.presumed_namespaced):
        id_ = objects.identify(manifest.body)
        if id_.group_kind != _SET:
            contents.beside[id_] = manifest.body
        elif asked and id_.namespace != asked:
            raise RenderError(f"{manifest.origin}: {id_} is not in the namespace {asked}, which -n names")
        else:
            key = names.Key(id_.namespace, id_.name)
            contents.sets.append(SetFile(key, spec_of(manifest), objects.annotations(manifest.body)))
    return contents


def spec_of(manifest: Manifest) -> manifestset.Spec:
    """Parse a set's spec as strictly as the server does, so that a misspelt field does not
    count as absent.
    """
    if manifest.body["apiVersion"] != names.API_VERSION:
        raise RenderError(f"{manifest.origin}: a ManifestSet's apiVersion is {names.API_VERSION}")
    raw = orjson.dumps(_without_nulls(manifest.body.get("spec")))
    try:
        return manifestset.Spec.model_validate_json(raw, strict=True, extra="forbid")
    except pydantic.ValidationError as error:
        raise RenderError(f"{manifest.origin}: {text.some(base.problems(error, 'spec'))}") from None


def _without_nulls(value: Any) -> Any:
    """Drop nulls as the server does: from the fields that the CRD describes, but not from
    inline manifests.
    """
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = ((key, item) for key, item in value.items() if item is not None)
    return {key: item if key == "manifests" else _without_nulls(item) for key, item in kept}


def read_base(filename: str, name: str) -> Json:
    """Return the metadata and spec that the file of `pack --base` gives the named set. Raises RenderError."""
    found, origin = _choose_base(filename, name)
    metadata = found.get("metadata") or {}
    body: Json = found | {"metadata": metadata | {"name": name} if isinstance(metadata, dict) else metadata}
    body["spec"] = body.get("spec") or {}
    validating.check(body, origin, secret=False)
    if unknown := sorted(body.keys() - {"apiVersion", "kind", "metadata", "spec", "status"}):
        raise RenderError(f"{origin}: {unknown[0]}: unknown field. Does it belong under spec?")
    spec_of(Manifest(body, origin))

    spec = {field: value for field, value in body["spec"].items() if value is not None}
    for field in ("manifests", "manifestsYaml"):
        if spec.pop(field, None):
            terminal.complain("warning", f"{origin}: spec.{field} is replaced by the objects of -f")
    spec["manifestsFrom"] = [
        source
        for source in spec.get("manifestsFrom", ())
        if not any(parts.is_part(each, source["kind"], source["name"]) for each in _names(metadata, name))
    ]
    kept: Json = {"namespace": metadata.get("namespace")}
    for section in ("labels", "annotations"):
        marks = (metadata.get(section) or {}).items()
        kept[section] = {key: value for key, value in marks if key not in _OF_THE_ORIGINAL}
    kept["finalizers"] = [each for each in metadata.get("finalizers") or () if each != names.FINALIZER]
    return {"metadata": {field: value for field, value in kept.items() if value}, "spec": spec}


def _names(metadata: Json, name: str) -> set[str]:
    return {name, str(metadata.get("name") or name)}


def _choose_base(filename: str, name: str) -> tuple[Json, str]:
    """Return the file's only ManifestSet, or else the set with this name, and its place in the file."""
    sets = []
    for document, origin in reading.documents(Source(filename, Path(filename).read_bytes())):
        items = dig(document, "items")
        for each in items if isinstance(items, list) else [document]:
            if dig(each, "kind") == names.SET_KIND:
                sets.append((each, origin))
    if not sets:
        raise RenderError(f"there is no ManifestSet in {filename}, which --base names")
    chosen = sets if len(sets) == 1 else [each for each in sets if dig(each[0], "metadata", "name") == name]
    if len(chosen) != 1:
        raise RenderError(f"{filename} has {len(sets)} ManifestSets, and not exactly one named {name}")
    return chosen[0]
