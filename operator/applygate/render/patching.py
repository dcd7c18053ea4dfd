"""Apply a set's `patches` in order. The input is not changed, and every result is validated like a source."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from applygate.model import masking, objects
from applygate.model.objects import Json, dig
from applygate.render import (
    json_patch,
    limits,
    parsing,
    references,
    strategic_merge,
    targets,
    validating,
    values,
)
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Manifest
from applygate.schema import merging
from applygate.schema.document import Schema

_IDENTITY = ("apiVersion", "kind", "metadata")
_TEXT_MAPS = ("labels", "annotations")
_EMPTY_ANNOTATIONS_BYTES = len('"annotations":{},')  # which a JSON patch may add to an object


class NoSchemaWarning(str):
    """The warning that a patch replaced a list whole, because no schema says how to merge it."""

    origin: str  # where the patch is

    @classmethod
    def of(cls, origin: str, kind: str) -> "NoSchemaWarning":
        """Build the warning for the patch at `origin` and an object of this kind."""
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
    # Copies, so that no two objects share a part of a patch.
    patched = [dataclasses.replace(entry.manifest, body=values.copy(entry.body)) for entry in bundle.entries]
    stale = references.stale_reference_warnings([entry.manifest.body for entry in bundle.entries], patched)
    return Patched(patched, list(dict.fromkeys(bundle.warnings + stale)))


class _Effect(NamedTuple):
    """An upper bound on what one patch does, so that not every object is measured after every patch."""

    growth: limits.Budget | None  # the bytes and values that it adds; None if only measuring can tell
    may_invalidate: bool  # it may change the object's identity, or add a label that is not text


@dataclasses.dataclass(eq=False)
class _Entry:
    """One object while it is being patched."""

    manifest: Manifest  # before any patch
    body: Json  # as the patches so far have left it
    is_renamed: bool = False  # its name or namespace is not the original one
    # What the object has been charged to the budget, which is never less than its real size.
    cost: limits.Budget = dataclasses.field(default_factory=lambda: limits.Budget(0, 0, 0))

    def under_each_name(self) -> Iterator[Json]:
        """Yield the body and, after a rename, a copy for each combination of old and new name and namespace.

        A later patch may select the object by either.
        """
        body = self.body
        yield body
        if self.is_renamed:
            was = self.manifest.body["metadata"]
            now = body["metadata"]
            for name in (was["name"], now["name"]):
                for namespace in (was.get("namespace"), now.get("namespace")):
                    yield body | {"metadata": now | {"name": name, "namespace": namespace}}

    def __str__(self) -> str:
        origin = self.manifest.origin
        if self.manifest.secret:
            return f"the object at {origin}"
        return f"{objects.identify(self.body)} ({origin})"


class _Bundle:
    """All the objects while they are being patched, within one budget."""

    def __init__(self, manifests: Sequence[Manifest], documents: Mapping[str, Json]) -> None:
        self.entries = dict.fromkeys(_Entry(manifest, manifest.body) for manifest in manifests)  # in order
        self._by_name: dict[str, dict[_Entry, None]] = {}  # under every name that each has had
        self._overcharged: set[_Entry] = set()  # entries whose cost is an upper bound
        self.warnings: list[str] = []
        self._documents = documents
        self._schemas: dict[tuple[str, str], Schema | None] = {}
        self._budget = limits.Budget()
        for entry in self.entries:
            self._charge(entry, entry.body, entry.manifest.origin)
            self._index_name(entry)

    def apply(self, name: str, text: str, target: Json | None) -> None:
        """Apply one entry of `patches`. `name` is its name in error messages."""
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
            selected = _select(self.entries, targets.matcher(target))
        except RenderError as error:
            raise RenderError(f"{name}: {error}") from None
        if len(parsed) > 1:
            raise RenderError(f"{name}: a patch with a target must be one document, not {len(parsed)}")
        if not selected:
            self.warnings.append(f"{name}: the target {orjson.dumps(target).decode()} matches no object")
        for document, origin in parsed:
            self._patch_entries(selected, document, origin)

    def _named_by(self, document: Any, origin: str) -> _Entry:
        """Find the one object that a merge patch without a target names."""
        if isinstance(document, list):
            raise RenderError(f"{origin}: a JSON patch needs a target")
        identity = _with_identity({}, document)
        validating.check(identity, f"{origin}: a patch with no target must name its object", secret=False)
        kind = document["kind"]
        name = document["metadata"]["name"]
        known = (entry for entry in self._by_name.get(name, ()) if entry in self.entries)
        alike = _select(known, lambda body: body["metadata"]["name"] == name and body["kind"] == kind)
        found = [entry for entry in alike if _address(identity) in map(_address, entry.under_each_name())]
        if len(found) > 1:
            raise RenderError(f"{origin}: names two objects, {found[0]} and {found[1]}")
        if not found:
            hint = f"; {alike[0]} has another namespace or apiVersion" if alike else ""
            raise RenderError(f"{origin}: there is no {objects.identify(identity)} to patch{hint}")
        return found[0]

    def _patch_entries(self, selected: list[_Entry], document: Any, origin: str) -> None:
        try:
            if isinstance(document, list):
                json_patch.check(document)
        except ValueError as error:
            raise RenderError(f"{origin}: {error}") from None
        effect = _estimate(document)
        for entry in selected:
            try:
                self._patch_entry(entry, document, effect, origin)
            except (ValueError, RenderError) as error:
                failure = TooLarge if isinstance(error, TooLarge) else RenderError
                problem = str(error).removeprefix(": ")
                if entry.manifest.secret or entry.body["kind"] == objects.SECRET[1]:
                    problem = masking.without_mistyped_keys(problem, [document, entry.body])
                raise failure(f"{origin}, on {entry}: {problem}") from None

    def _patch_entry(self, entry: _Entry, document: Any, effect: _Effect, origin: str) -> None:
        """Patch one object. The caller adds the object's name to any error, since describing it is costly."""
        if isinstance(document, list):
            body = json_patch.apply(entry.body, document)
        elif (body := self._merge(entry, document, origin)) is None:
            del self.entries[entry]
            return
        if effect.may_invalidate:
            validating.check(body, "", entry.manifest.secret)
        if not (effect.growth and self._charge_estimate(entry, effect.growth)):
            self._charge_exactly(entry, body)
        entry.body = body
        if effect.may_invalidate:
            self._index_name(entry)

    def _index_name(self, entry: _Entry) -> None:
        was = entry.manifest.body["metadata"]
        now = entry.body["metadata"]
        entry.is_renamed = (was["name"], was.get("namespace")) != (now["name"], now.get("namespace"))
        self._by_name.setdefault(now["name"], {})[entry] = None

    def _merge(self, entry: _Entry, document: Json, origin: str) -> Json | None:
        """Return an object's body after a strategic merge patch, or None if the patch deletes it."""
        body = entry.body
        kind = body["apiVersion"], body["kind"]
        if kind not in self._schemas:
            bodies = (other.body for other in self.entries)
            crds = (other for other in bodies if objects.identify(other).group_kind == objects.CRD)
            self._schemas[kind] = merging.find(*kind, self._documents, crds)
        if self._schemas[kind] is None and strategic_merge.replaces_items(body, document):
            what = "its object" if entry.manifest.secret else " ".join(kind)
            self.warnings.append(NoSchemaWarning.of(origin, what))
        merged = strategic_merge.merge(body, document, self._schemas[kind])
        return None if merged is None else _with_identity(merged, body)

    def _charge_estimate(self, entry: _Entry, growth: limits.Budget) -> bool:
        """Charge the budget for the most that an object can have grown. Return False if there is no room."""
        budget = self._budget
        cost = entry.cost
        if growth.size > budget.size or growth.values > budget.values:
            return False
        budget.size -= growth.size
        budget.values -= growth.values
        cost.size += growth.size
        cost.values += growth.values
        self._overcharged.add(entry)
        return True

    def _charge_exactly(self, entry: _Entry, body: Json) -> None:
        """Charge the budget for a new body.

        Replace estimates by real sizes first, so that none causes TooLarge.
        """
        self._overcharged.discard(entry)
        while self._overcharged:
            other = self._overcharged.pop()
            self._charge(other, other.body, "")
        self._charge(entry, body, "")

    def _charge(self, entry: _Entry, body: Json, where: str) -> None:
        """Measure a body, and charge the budget for it in place of the entry's previous cost."""
        budget = self._budget
        cost = entry.cost
        budget.objects += cost.objects
        budget.size += cost.size
        budget.values += cost.values
        values_before = budget.values
        encoded = budget.charge(body, where)
        entry.cost = limits.Budget(objects=1, size=len(encoded), values=values_before - budget.values)


def _select(entries: Iterable[_Entry], matches: Callable[[Json], bool]) -> list[_Entry]:
    return [
        entry
        for entry in entries
        if (any(map(matches, entry.under_each_name())) if entry.is_renamed else matches(entry.body))
    ]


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
    """Return the apiVersion, namespace and name by which a patch without a target finds its object."""
    return body["apiVersion"], targets.effective_namespace(body), body["metadata"]["name"]


def _estimate(document: Json | list[Json]) -> _Effect:
    """Bound the effect of a merge patch, or of a well-formed JSON patch, that is itself within the limits."""
    left = limits.Budget()
    size = len(left.charge(document, ""))
    growth = limits.Budget(0, size + _EMPTY_ANNOTATIONS_BYTES, limits.MAX_VALUES - left.values + 1)
    if isinstance(document, dict):
        # An item of a list is merged into every item with its key, and so may be added many times.
        return _Effect(None if _has_list(document) else growth, not _sets_only_text_metadata(document))
    is_bounded = all(
        each["op"] not in ("copy", "move")
        and each["path"].count("/") + _depth(each.get("value")) < limits.MAX_DEPTH
        for each in document
    )
    return _Effect(growth if is_bounded else None, any(map(_may_invalidate, document)))


def _may_invalidate(operation: Json) -> bool:
    if operation["op"] == "move":
        return True
    match operation["path"].split("/")[1:]:
        case ["metadata", section, _] if section in _TEXT_MAPS and operation["op"] != "copy":
            return not isinstance(operation.get("value"), str | None)
        case [first, *_]:
            return first in _IDENTITY
    return True


def _sets_only_text_metadata(patch: Json) -> bool:
    sections = (dig(patch, "metadata", section) for section in _TEXT_MAPS)
    return all(
        each is None or (isinstance(each, dict) and all(isinstance(v, str | None) for v in each.values()))
        for each in sections
    )


def _has_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, dict) and any(map(_has_list, value.values())))


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
