"""Keys that a template left blank. A create drops those that may not be null, and an apply refuses them."""

from typing import Any


def has_any(value: Any) -> bool:
    """Whether any map in a value has a null."""
    if isinstance(value, dict):
        return any(item is None or has_any(item) for item in value.values())
    return isinstance(value, list) and any(map(has_any, value))


def as_created(value: Any, created: Any) -> Any:
    """A manifest without the nulls and empty maps that a trial create dropped, or replaced by a default."""
    if isinstance(value, dict) and isinstance(created, dict):
        return {
            key: as_created(item, created.get(key))
            for key, item in value.items()
            if not _is_dropped(key, item, created)
        }
    if isinstance(value, list) and isinstance(created, list) and len(value) <= len(created):
        return list(map(as_created, value, created))
    return value


def _is_dropped(key: str, item: Any, created: dict[str, Any]) -> bool:
    if key not in created:
        return item is None or item == {}
    return item is None and created[key] is not None
