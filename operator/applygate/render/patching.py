"""A set's `patches`, in order. The input is not changed, and every result is validated like a source."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import orjson

from applygate.model import objects
from applygate.model.objects import Json
from applygate.render import limits, operations, parsing, strategic, targets, validating
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Manifest
from applygate.schema import merging
from applygate.schema.document import Schema


class BlindMerge(str):
    """The warning that a patch replaced a list whole, because no schema says how to merge it."""

    origin: str  # where the patch is

    @classmethod
    def of(cls, origin: str, kind: str) -> "BlindMerge":
        warning = cls(f"{origin}: no schema is known for {kind}, so lists are replaced whole")
        warning.origin = origin
        return warning


def patch(
    manifests: Sequence[Manifest], patches: Sequence[Json], documents: Mapping[str, Json]
) -> tuple[list[Manifest], list[str]]:
    """`documents` maps an apiVersion to its OpenAPI v3 document. The second result is warnings."""
    if not patches:
        return list(manifests), []
    bundle = _Bundle(manifests, documents)
    for index, entry in enumerate(patches):
        bundle.apply(f"patches[{index}]", entry.get("patch") or "", entry.get("target"))
    return [entry.manifest for entry in bundle.entries], list(dict.fromkeys(bundle.warnings))


@dataclasses.dataclass(eq=False)
class _Entry:
    manifest: Manifest
    original: Json
    cost: limits.Budget = dataclasses.field(default_factory=lambda: limits.Budget(0, 0, 0))

    def guises(self) -> Iterator[Json]:
        """After a rename, later patches know the object by both names."""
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
    def __init__(self, manifests: Sequence[Manifest], documents: Mapping[str, Json]) -> None:
        self.entries = [_Entry(manifest, manifest.body) for manifest in manifests]
        self.warnings: list[str] = []
        self._documents = documents
        self._schemas: dict[tuple[str, str], Schema | None] = {}
        self._budget = limits.Budget()
        for entry in self.entries:
            self._store(entry, entry.manifest.body, entry.manifest.origin)

    def apply(self, name: str, text: str, target: Json | None) -> None:
        parsed = list(parsing.documents(name, text, limits.Budget(), secret=False))
        for document, origin in parsed:
            if not isinstance(document, dict | list):
                raise RenderError(f"{origin}: a patch is part of an object, or a list of JSON operations")
            limits.Budget().charge(document, origin)
        if target is None:
            for document, origin in parsed:
                self._change([self._named_by(document, origin)], document, origin)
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
            self._change(selected, document, origin)

    def _select(self, matches: Callable[[Json], bool]) -> list[_Entry]:
        return [entry for entry in self.entries if any(map(matches, entry.guises()))]

    def _named_by(self, document: Any, origin: str) -> _Entry:
        if isinstance(document, list):
            raise RenderError(f"{origin}: a JSON patch needs a target")
        identity = _with_identity({}, document)
        validating.check(identity, f"{origin}: a patch with no target must name its object", secret=False)
        kind, name = document["kind"], document["metadata"]["name"]
        alike = self._select(lambda body: body["metadata"]["name"] == name and body["kind"] == kind)
        found = [entry for entry in alike if _address(identity) in map(_address, entry.guises())]
        if len(found) > 1:
            raise RenderError(f"{origin}: names two objects, {found[0]} and {found[1]}")
        if not found:
            hint = f"; {alike[0]} has another namespace or apiVersion" if alike else ""
            raise RenderError(f"{origin}: there is no {objects.identify(identity)} to patch{hint}")
        return found[0]

    def _change(self, selected: list[_Entry], document: Any, origin: str) -> None:
        where, deleted = origin, set()
        try:
            if isinstance(document, list):
                operations.check(document)
            for entry in selected:
                where = f"{origin}, on {entry}"
                if isinstance(document, list):
                    body = operations.apply(entry.manifest.body, document)
                elif (body := self._merge(entry, document, origin)) is None:
                    deleted.add(entry)
                    continue
                validating.check(body, where, entry.manifest.secret)
                self._store(entry, body, where)
        except ValueError as error:
            raise RenderError(f"{where}: {error}") from None
        except TooLarge as error:
            raise TooLarge(str(error) if str(error).startswith(where) else f"{where}: {error}") from None
        if deleted:
            self.entries = [entry for entry in self.entries if entry not in deleted]

    def _merge(self, entry: _Entry, document: Json, origin: str) -> Json | None:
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
        budget.objects, budget.size, budget.values = before = (
            budget.objects + cost.objects,
            budget.size + cost.size,
            budget.values + cost.values,
        )
        encoded = budget.charge(body, where)
        entry.cost = limits.Budget(1, len(encoded), before[2] - budget.values)
        entry.manifest = dataclasses.replace(entry.manifest, body=orjson.loads(encoded))


def _with_identity(body: Json, owner: Json) -> Json:
    """A merge patch never renames: with a target, its own kind and name are placeholders."""
    metadata = dict(body["metadata"]) if isinstance(body.get("metadata"), dict) else {}
    for field in ("name", "namespace"):
        if isinstance(owner.get("metadata"), dict) and field in owner["metadata"]:
            metadata[field] = owner["metadata"][field]
        else:
            metadata.pop(field, None)
    return body | {"apiVersion": owner.get("apiVersion"), "kind": owner.get("kind"), "metadata": metadata}


def _address(body: Json) -> tuple[str, str, str]:
    return body["apiVersion"], targets.effective_namespace(body), body["metadata"]["name"]
