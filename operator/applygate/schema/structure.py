"""Tell which fields, list entries and values a schema allows.

A lookup returns None only if the schema certainly forbids the step. In doubt it returns ANYTHING, and allows
any value.
"""

from collections.abc import Iterable
from typing import Any

from applygate.model.objects import Json, dig
from applygate.schema.document import Schema

ANYTHING = Schema({}, {})

_PRESERVE = "x-kubernetes-preserve-unknown-fields"
_SCALARS = ("string", "integer", "number", "boolean")

Scalar = str | int | float | bool

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def is_scalar(schema: Schema) -> bool:
    """Return whether the value is certainly text, a number or a boolean."""
    node = schema.node
    if node.get("type") in _SCALARS or node.get("x-kubernetes-int-or-string"):
        return True
    forms = node.get("oneOf") or node.get("anyOf")  # Quantity and IntOrString have no type of their own.
    return bool(forms and "type" not in node and all(form.get("type") in _SCALARS for form in forms))


def is_list(schema: Schema) -> bool:
    return schema.node.get("type") == "array"


def names(schema: Schema) -> list[str]:
    """List the fields that the schema declares."""
    return list(schema.node.get("properties") or ())


def field(schema: Schema, name: str) -> Schema | None:
    """Return the schema of a field, or None if the value cannot have that field."""
    node = schema.node
    declared: Json | None = dig(node, "properties", name)
    if node.get("x-kubernetes-embedded-resource") or "x-kubernetes-group-version-kind" in node:
        # The server keeps apiVersion, kind and metadata, whatever a CRD declares about them.
        if name == "metadata" and not (dig(declared, "$ref") or dig(declared, "allOf", 0, "$ref")):
            return ANYTHING
        if name in ("apiVersion", "kind") and declared is None:
            return Schema({"type": "string"}, {})
    return _undeclared(schema) if declared is None else schema.at(declared)


def entry(schema: Schema) -> Schema | None:
    """Return the schema of a list's entries, or None if the value cannot be a list."""
    node = schema.node
    if not is_list(schema):
        # A bare object may be a RawExtension, which holds any JSON.
        shaped = node.get("properties") or node.get("additionalProperties") or is_scalar(schema)
        return None if shaped else ANYTHING
    if not isinstance(node.get("items"), dict):
        return ANYTHING
    items = schema.at(node["items"])
    return Schema(items.node | {_PRESERVE: True}, items.components) if node.get(_PRESERVE) else items


def children(schema: Schema) -> list[Schema]:
    """List the schemas one step below this one, through any field or entry."""
    found = [field(schema, name) for name in names(schema)] + [_undeclared(schema), entry(schema)]
    if schema.node.get("x-kubernetes-embedded-resource"):
        found.append(field(schema, "metadata"))
    return distinct(found)


def descendants(schemas: Iterable[Schema]) -> list[Schema]:
    """List these schemas and all below them, each once, even where they refer to themselves."""
    seen: dict[object, Schema] = {}
    stack = list(schemas)
    while stack:
        schema = stack.pop()
        if (key := _identity(schema)) not in seen:
            seen[key] = schema
            stack += children(schema)
    return list(seen.values())


def distinct(schemas: Iterable[Schema | None]) -> list[Schema]:
    """Drop None and duplicates."""
    return list({_identity(schema): schema for schema in schemas if schema is not None}.values())


def _undeclared(schema: Schema) -> Schema | None:
    """Return the schema of a field that is not declared, or None if there can be no such field."""
    node = schema.node
    if is_scalar(schema) or is_list(schema):
        return None
    extra = node.get("additionalProperties")
    if isinstance(extra, dict) and not node.get(_PRESERVE):
        return schema.at(extra)
    return ANYTHING if extra or node.get(_PRESERVE) or not node.get("properties") else None


def _identity(schema: Schema) -> object:
    """Return a key that is equal for two copies of one schema.

    Resolving a reference copies the node, but not its children, so their ids identify it.
    """
    node = schema.node
    parts = (
        id(node.get(key)) for key in ("properties", "items", "additionalProperties", "enum", "oneOf", "anyOf")
    )
    flags = (node.get(key) for key in ("type", "format", _PRESERVE, "x-kubernetes-embedded-resource"))
    return *parts, *flags, is_scalar(schema), is_list(schema)


def types(schema: Schema) -> set[str]:
    """Return the OpenAPI types that a value may have. An empty set means any type."""
    node = schema.node
    if node.get("x-kubernetes-int-or-string") or node.get("format") == "int-or-string":
        return {"integer", "string"}
    if node.get("type") == "object" and not (node.get("properties") or node.get("additionalProperties")):
        return set()  # it may be a RawExtension, which holds any JSON
    forms: list[Any] = [node] if "type" in node else node.get("oneOf") or node.get("anyOf") or []
    return {form["type"] for form in forms} if all("type" in form for form in forms) else set()


def choices(schema: Schema) -> list[Any]:
    """List the values of the schema's enum, without null. There are none if it has no enum."""
    return [each for each in schema.node.get("enum") or () if each is not None]


def can_have_type_of(schema: Schema, value: Any) -> bool:
    """Return whether the schema allows values of this value's type. All numbers count as one type."""
    allowed = {"number" if each == "integer" else each for each in types(schema)}
    return not allowed or _JSON_TYPES.get(type(value)) in allowed


def can_be(schema: Schema, value: Any, as_text: bool = False) -> bool:
    """Return whether the schema allows this exact value.

    With `as_text`, compare as `jsonpath=` does: `3.0` is not an integer, and spaces around text are ignored.
    """
    if not can_have_type_of(schema, value):
        return False
    is_fraction = isinstance(value, float) and (as_text or not value.is_integer())
    if is_fraction and types(schema) and "number" not in types(schema):
        return False
    listed = [each.strip() if as_text and isinstance(each, str) else each for each in choices(schema)]
    return not listed or value in listed
