"""The file behind `pack --base`: a ManifestSet that gives all but the objects."""

from pathlib import Path

from applygate.cli import setfiles, terminal
from applygate.model import names
from applygate.model.objects import Json, dig
from applygate.render import parts, reading, validating
from applygate.render.errors import RenderError
from applygate.render.manifests import Manifest, Source

# What an export says of the live set's past. Sent again, a request would be carried out on a new set.
_OF_THE_ORIGINAL = (names.LAST_APPLIED, names.ROLLBACK_TO, names.OWNER_NAME, names.OWNER)


def read(filename: str, name: str) -> Json:
    """The metadata and spec that a file gives the set of this name. Raises RenderError."""
    found, origin = _choose(filename, name)
    metadata = found.get("metadata") or {}
    body: Json = found | {"metadata": metadata | {"name": name} if isinstance(metadata, dict) else metadata}
    body["spec"] = body.get("spec") or {}
    validating.check(body, origin, secret=False)
    if unknown := sorted(body.keys() - {"apiVersion", "kind", "metadata", "spec", "status"}):
        raise RenderError(f"{origin}: {unknown[0]}: unknown field. Does it belong under spec?")
    setfiles.spec_of(Manifest(body, origin))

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


def _choose(filename: str, name: str) -> tuple[Json, str]:
    """The file's only set, or the one of this name, and where it is."""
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
