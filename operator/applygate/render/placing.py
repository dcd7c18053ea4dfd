"""Give each object its final namespace, and reject duplicates."""

import dataclasses
from collections.abc import Callable, Sequence

from applygate.model import objects
from applygate.render.errors import RenderError
from applygate.render.manifests import Manifest


def place(
    manifests: Sequence[Manifest], namespace: str, namespaced: Callable[[str, str], bool]
) -> list[Manifest]:
    """Return copies in which namespaced objects default to `namespace`, and the others have none.

    `namespaced` takes an apiVersion and a kind. An exact repeat is dropped. Raises RenderError if two
    different manifests are of the same object.
    """
    placed = []
    for manifest in manifests:
        metadata = dict(manifest.body["metadata"])
        if namespaced(manifest.body["apiVersion"], manifest.body["kind"]):
            metadata["namespace"] = metadata.get("namespace") or namespace
        else:
            metadata.pop("namespace", None)
        placed.append(dataclasses.replace(manifest, body=manifest.body | {"metadata": metadata}))
    placed = without_repeats(placed)
    reject_duplicates(placed)
    return placed


def without_repeats(placed: Sequence[Manifest]) -> list[Manifest]:
    """Drop each manifest that equals the first of its object, as when several files have one Namespace."""
    firsts: dict[objects.ObjectId, Manifest] = {}
    kept = []
    for manifest in placed:
        first = firsts.setdefault(objects.identify(manifest.body), manifest)
        if first is manifest or (first.body, first.secret) != (manifest.body, manifest.secret):
            kept.append(manifest)
    return kept


def reject_duplicates(placed: Sequence[Manifest]) -> None:
    """Raise RenderError if two of these manifests are of the same object."""
    seen: dict[objects.ObjectId, Manifest] = {}
    for manifest in placed:
        identity = objects.identify(manifest.body)
        if first := seen.get(identity):
            what = "this object" if manifest.secret or first.secret else identity
            raise RenderError(f"{manifest.origin}: {what} is there twice; the first is at {first.origin}")
        seen[identity] = manifest
