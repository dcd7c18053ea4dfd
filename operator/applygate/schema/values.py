"""Which plain values a schema allows, by its type and its enum. In doubt it allows any."""

from typing import Any

from applygate.schema.document import Schema

Scalar = str | int | float | bool

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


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
