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

    `namespaced` takes an apiVersion and a kind. Raises RenderError if two objects turn out to be the same.
    """
    placed = []
    for manifest in manifests:
        metadata = dict(manifest.body["metadata"])
        if namespaced(manifest.body["apiVersion"], manifest.body["kind"]):
            metadata["namespace"] = metadata.get("namespace") or namespace
        else:
            metadata.pop("namespace", None)
        placed.append(dataclasses.replace(manifest, body=manifest.body | {"metadata": metadata}))
    reject_duplicates(placed)
    return placed


def reject_duplicates(placed: Sequence[Manifest]) -> None:
    """Raise RenderError if two of these manifests are of the same object."""
    seen: dict[objects.ObjectId, Manifest] = {}
    for manifest in placed:
        identity = objects.identify(manifest.body)
        if first := seen.get(identity):
            what = "this object" if manifest.secret or first.secret else identity
            raise RenderError(f"{manifest.origin}: {what} is there twice; the first is at {first.origin}")
        seen[identity] = manifest
