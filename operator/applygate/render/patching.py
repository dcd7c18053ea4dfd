"""A set's `patches`, in order. The input is not changed, and every result is validated like a source."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from applygate.model import objects
from applygate.model.objects import Json
from applygate.render import limits, operations, parsing, references, strategic, targets, validating
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Manifest
from applygate.schema import merging
from applygate.schema.document import Schema


class BlindMerge(str):
    """The warning that a patch replaced a list whole, because no schema says how to merge it."""

    origin: str  # where the patch is

    @classmethod
    def of(cls, origin: str, kind: str) -> "BlindMerge":
        """Word the warning for the patch at `origin` and an object of this kind."""
        warning = cls(f"{origin}: no schema is known for {kind}, so lists are replaced whole")
        warning.origin = origin
        return warning


class Patched(NamedTuple):
    """The objects after all patches, and each distinct warning."""

    manifests: list[Manifest]
    warnings: list[str]


def patch(manifests: Sequence[Manifest], patches: Sequence[Json], documents: Mapping[str, Json]) -> Patched:
    """Apply patches in order. Raises RenderError for one that is malformed or does not fit its object.

    `documents` maps an apiVersion to its OpenAPI v3 document, which says how lists merge.
    """
    if not patches:
        return Patched(list(manifests), [])
    bundle = _Bundle(manifests, documents)
    for index, entry in enumerate(patches):
        bundle.apply(f"patches[{index}]", entry.get("patch") or "", entry.get("target"))
    patched = [entry.manifest for entry in bundle.entries]
    stale = references.left_behind([entry.original for entry in bundle.entries], patched)
    return Patched(patched, list(dict.fromkeys(bundle.warnings + stale)))


@dataclasses.dataclass(eq=False)
class _Entry:
    """One object while it is being patched."""

    manifest: Manifest  # as the patches so far have left it
    original: Json  # its body before any patch
    # What it now takes of the budget.
    cost: limits.Budget = dataclasses.field(default_factory=lambda: limits.Budget(0, 0, 0))

    def under_each_name(self) -> Iterator[Json]:
        """Yield the body, and after a rename, copies with its old and new names and namespaces.

        Later patches know the object by both.
        """
        body = self.manifest.body
        yield body
        was, now = self.original["metadata"], body["metadata"]
        if (was["name"], was.get("namespace")) != (now["name"], now.get("namespace")):
            for name in (was["name"], now["name"]):
                for namespace in (was.get("namespace"), now.get("namespace")):
                    yield body | {"metadata": now | {"name": name, "namespace": namespace}}

    def __str__(self) -> str:
        origin = self.manifest.origin
        if self.manifest.secret:
            return f"the object at {origin}"
        return f"{objects.identify(self.manifest.body)} ({origin})"


class _Bundle:
    """All the objects while they are being patched, within one budget."""

    def __init__(self, manifests: Sequence[Manifest], documents: Mapping[str, Json]) -> None:
        self.entries = [_Entry(manifest, manifest.body) for manifest in manifests]
        self.warnings: list[str] = []
        self._documents = documents
        self._schemas: dict[tuple[str, str], Schema | None] = {}
        self._budget = limits.Budget()
        for entry in self.entries:
            self._store(entry, entry.manifest.body, entry.manifest.origin)

    def apply(self, name: str, text: str, target: Json | None) -> None:
        """Apply one entry of `patches`, which errors call `name`."""
        parsed = list(parsing.documents(name, text, limits.Budget(), secret=False))
        for document, origin in parsed:
            if not isinstance(document, dict | list):
                raise RenderError(f"{origin}: a patch is part of an object, or a list of JSON operations")
            limits.Budget().charge(document, origin)
        if target is None:
            for document, origin in parsed:
                self._patch_entries([self._named_by(document, origin)], document, origin)
            return
        try:
            selected = self._select(targets.matcher(target))
        except RenderError as error:
            raise RenderError(f"{name}: {error}") from None
        if len(parsed) > 1:
            raise RenderError(f"{name}: a patch with a target must be one document, not {len(parsed)}")
        if not selected:
            self.warnings.append(f"{name}: the target {orjson.dumps(target).decode()} matches no object")
        for document, origin in parsed:
            self._patch_entries(selected, document, origin)

    def _select(self, matches: Callable[[Json], bool]) -> list[_Entry]:
        return [entry for entry in self.entries if any(map(matches, entry.under_each_name()))]

    def _named_by(self, document: Any, origin: str) -> _Entry:
        """Find the one object that a merge patch without a target names."""
        if isinstance(document, list):
            raise RenderError(f"{origin}: a JSON patch needs a target")
        identity = _with_identity({}, document)
        validating.check(identity, f"{origin}: a patch with no target must name its object", secret=False)
        kind, name = document["kind"], document["metadata"]["name"]
        alike = self._select(lambda body: body["metadata"]["name"] == name and body["kind"] == kind)
        found = [entry for entry in alike if _address(identity) in map(_address, entry.under_each_name())]
        if len(found) > 1:
            raise RenderError(f"{origin}: names two objects, {found[0]} and {found[1]}")
        if not found:
            hint = f"; {alike[0]} has another namespace or apiVersion" if alike else ""
            raise RenderError(f"{origin}: there is no {objects.identify(identity)} to patch{hint}")
        return found[0]

    def _patch_entries(self, selected: list[_Entry], document: Any, origin: str) -> None:
        where, deleted = origin, set()
        try:
            if isinstance(document, list):
                operations.check(document)
            for entry in selected:
                where = f"{origin}, on {entry}"
                if isinstance(document, list):
                    body = _apply_operations(entry.manifest.body, document, where)
                elif (body := self._merge(entry, document, origin)) is None:
                    deleted.add(entry)
                    continue
                validating.check(body, where, entry.manifest.secret)
                self._store(entry, body, where)
        except ValueError as error:
            raise RenderError(f"{where}: {error}") from None
        if deleted:
            self.entries = [entry for entry in self.entries if entry not in deleted]

    def _merge(self, entry: _Entry, document: Json, origin: str) -> Json | None:
        """Return an object's body after a strategic merge patch, or None if the patch deletes it."""
        body = entry.manifest.body
        kind = body["apiVersion"], body["kind"]
        if kind not in self._schemas:
            bodies = (other.manifest.body for other in self.entries)
            crds = (other for other in bodies if objects.identify(other).group_kind == objects.CRD)
            self._schemas[kind] = merging.find(*kind, self._documents, crds)
        if self._schemas[kind] is None and strategic.replaces_items(body, document):
            what = "its object" if entry.manifest.secret else " ".join(kind)
            self.warnings.append(BlindMerge.of(origin, what))
        merged = strategic.merge(body, document, self._schemas[kind])
        return None if merged is None else _with_identity(merged, body)

    def _store(self, entry: _Entry, body: Json, where: str) -> None:
        """Charge for the new body in place of the old, and keep a copy that shares nothing with a patch."""
        budget, cost = self._budget, entry.cost
        budget.objects += cost.objects
        budget.size += cost.size
        budget.values += cost.values
        values_before = budget.values
        encoded = budget.charge(body, where)
        entry.cost = limits.Budget(objects=1, size=len(encoded), values=values_before - budget.values)
        entry.manifest = dataclasses.replace(entry.manifest, body=orjson.loads(encoded))


def _apply_operations(body: Json, document: list[Json], where: str) -> Any:
    """Apply a JSON patch, and say `where` if it passes a limit."""
    try:
        return operations.apply(body, document)
    except TooLarge as error:
        raise TooLarge(f"{where}: {error}") from None


def _with_identity(body: Json, owner: Json) -> Json:
    """Return the body with the apiVersion, kind, name and namespace of `owner`.

    A merge patch never renames: with a target, its own kind and name are placeholders.
    """
    metadata = dict(body["metadata"]) if isinstance(body.get("metadata"), dict) else {}
    for field in ("name", "namespace"):
        if isinstance(owner.get("metadata"), dict) and field in owner["metadata"]:
            metadata[field] = owner["metadata"][field]
        else:
            metadata.pop(field, None)
    return body | {"apiVersion": owner.get("apiVersion"), "kind": owner.get("kind"), "metadata": metadata}


def _address(body: Json) -> tuple[str, str, str]:
    """Return what, besides the kind, a patch without a target must share with its object."""
    return body["apiVersion"], targets.effective_namespace(body), body["metadata"]["name"]
