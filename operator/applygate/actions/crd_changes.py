"""Checks what an update to a CRD would do to its stored custom resources.

When a field leaves the schema, the server silently prunes it from every object that it reads or writes.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from applygate.actions import adoption
from applygate.actions.actor import Actor, off_loop
from applygate.actions.decide import Attempt
from applygate.actions.outcomes import ApplyError
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, names, objects, ownership, text
from applygate.model.objects import Json, ObjectId, Path, dig
from applygate.model.reasons import Reason
from applygate.plan import steps

_KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
_HOW_TO_ALLOW = f'To lose that data on purpose, annotate the CRD with {names.ALLOW_DATA_LOSS}: "true"'


async def data_loss(actor: Actor, attempt: Attempt, live: Json) -> ApplyError | None:
    """Return an error if the update drops a field from the schema in which a stored object has data."""
    wanted = attempt.step.body
    if _allows_loss(wanted, live, actor.manager):
        return None
    old_versions = _versions(live)
    new_versions = _versions(wanted)
    adopts = actor.adopt != "Nothing" or not actor.owner  # without a set, kubectl's fields count as ours
    for name in sorted(old_versions.keys() & new_versions.keys()):
        old, new = (dig(each[name], "schema", "openAPIV3Schema") for each in (old_versions, new_versions))
        if not old_versions[name].get("served") or not _may_drop_fields(old, new):
            continue
        resource = _resource(live, name)
        try:
            async for page in actor.cluster.reader_for(actor.account, "").pages(resource, "", {}):
                stored = [objects.identify(each) for each in page["items"]]
                planned = {id_: attempt.planned[id_] for id_ in stored if id_ in attempt.planned}
                if loss := await off_loop(
                    _first_loss, page["items"], old, new, planned, actor.owner, actor.manager, adopts
                ):
                    return ApplyError(
                        Reason.WOULD_LOSE_DATA, f"its version {name} drops {loss}. {_HOW_TO_ALLOW}"
                    )
        except ApiError as error:
            if error.code != 403:
                raise
            why = f"its version {name} drops fields, and what uses them cannot be listed: {error.message}"
            return ApplyError(Reason.WOULD_LOSE_DATA, f"{why}. {_HOW_TO_ALLOW}")
    return None


async def unserved_versions(actor: Actor, attempt: Attempt, live: Json) -> list[str]:
    """Return a warning for each version that the update stops serving while a set applies objects in it."""
    warnings = []
    wanted = _versions(attempt.step.body)
    for name, version in _versions(live).items():
        if not version.get("served") or dig(wanted, name, "served"):
            continue
        resource = _resource(live, name)
        try:
            stored = await actor.cluster.reader_for(actor.account, "").list(
                resource, "", {}, metadata_only=True
            )
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            stored = []
        applied = {objects.identify(each): _applied_version(each) for each in stored}
        applied |= {id_: step.api_version for id_, step in attempt.planned.items()}
        users = [
            str(id_)
            for id_, api_version in applied.items()
            if id_.group_kind == resource.group_kind and api_version == resource.api_version
        ]
        if users:
            warnings.append(f"it stops serving {name}, in which a set applies {text.some(users, 3, ', ')}")
    return warnings


def _applied_version(body: Json) -> str | None:
    of_sets = (each for each in managers.entries(body) if ownership.is_set_manager(each.get("manager", "")))
    return next((each.get("apiVersion") for each in of_sets), None)


def _allows_loss(wanted: Json, live: Json, manager: str) -> bool:
    """Return whether the new manifest, or a person's edit of the live CRD, allows data loss.

    An annotation that only our last manifest set does not count.
    """
    path = ("metadata", "annotations", names.ALLOW_DATA_LOSS)
    by_hand = dig(live, *path) == "true" and fields.owners(live, path) != [manager]
    return by_hand or dig(wanted, *path) == "true"


def _versions(crd: Json) -> dict[str, Json]:
    listed = dig(crd, "spec", "versions")
    return {str(dig(each, "name")): each for each in listed} if isinstance(listed, list) else {}


def _resource(crd: Json, version: str) -> Resource:
    spec = crd["spec"]
    kind = spec["names"]["kind"]
    plural = spec["names"]["plural"]
    return Resource(spec["group"], version, kind, plural, spec["scope"] == "Namespaced")


def _may_drop_fields(old: Any, new: Any) -> bool:
    """Return whether a value that fits the old schema can have a field that the new schema prunes."""
    if not isinstance(old, dict) or not isinstance(new, dict) or old == new:
        return False
    if old.get(_KEEPS_UNKNOWN) or "additionalProperties" in old:
        return True
    for key, before in (old.get("properties") or {}).items():
        after = _schema_of(key, new)
        if after is None or _may_drop_fields(before, after):
            return True
    return _may_drop_fields(old.get("items"), new.get("items") or {})


def _schema_of(key: str, schema: Json) -> Json | None:
    """Return the schema of one field of an object, or None if the field is pruned."""
    found = dig(schema, "properties", key)
    found = schema.get("additionalProperties") if found is None else found
    if isinstance(found, dict):
        return found
    is_type_meta = schema.get("x-kubernetes-embedded-resource") and key in ("apiVersion", "kind", "metadata")
    return {_KEEPS_UNKNOWN: True} if found or is_type_meta or schema.get(_KEEPS_UNKNOWN) else None


@fields.indexing()
def _first_loss(
    stored: list[Json],
    old: Json,
    new: Json,
    planned: Mapping[ObjectId, steps.Step],
    owner: str,
    manager: str,
    adopts: bool,
) -> str | None:
    """Name the first object that would lose data, and the fields that it would lose."""
    for body in stored:
        id_ = objects.identify(body)
        content = {key: body[key] for key in body.keys() - {"apiVersion", "kind", "metadata", "status"}}
        lost = list(_pruned(content, old, new, ()))
        if lost and id_ in planned and not planned[id_].if_absent and ownership.owner(body) in ("", owner):
            manifest = planned[id_].body
            tools = adoption.earlier_tools(body, manifest, manager, adopts)
            lost = [path for path in lost if _survives_update(path, body, manifest, tools)]
        if lost:
            return f"{text.some(sorted(map(fields.spell, lost)), 4, ', ')}, which {id_} sets"
    return None


def _survives_update(path: Path, live: Json, manifest: Json, tools: set[str]) -> bool:
    """Return whether a field outlasts an apply: the manifest sets it, or a manager not in `tools` does."""
    is_others = any(each.get("manager") not in tools for each in managers.holders(live, path))
    return is_others or fields.value_at(path, live, manifest) is not fields.ABSENT


def _pruned(value: Any, old: Json, new: Json, path: Path) -> Iterator[Path]:
    """Yield the fields of a value that the new schema prunes, unless they only hold their old defaults."""
    if isinstance(value, list):
        items = new.get("items") or new
        for index, item in enumerate(value):
            yield from _pruned(item, old.get("items") or {}, items, (*path, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            before = _schema_of(key, old) or {}
            after = _schema_of(key, new)
            if after is not None:
                yield from _pruned(item, before, after, (*path, key))
            elif not _is_default(item, before):
                yield (*path, key)


def _is_default(value: Any, schema: Json) -> bool:
    if value is None or value == schema.get("default"):
        return True
    if not isinstance(value, dict) or (not value and "default" not in schema):
        return False
    defaults = schema.get("default") or {}
    return all(
        item == dig(defaults, key) or _is_default(item, _schema_of(key, schema) or {})
        for key, item in value.items()
    )
