"""The names and marks of the parts that `pack` writes, by which the operator knows them again. Pure."""

import hashlib
import re
from collections.abc import Sequence

import orjson

from applygate.model import names

LABEL = f"{names.GROUP}/pack"  # its value is the set's `short_name`
PACKED_FOR = f"{names.GROUP}/packed-for"  # annotation: a `mark`
KEY = "manifests.json.gz"
_ROLES = {"ConfigMap": "pack", "Secret": "pack-secrets"}


def short_name(name: str) -> str:
    """Shorten a set's name to fit a label's value, which also leaves room for a suffix."""
    if len(name) <= 63:
        return name
    return f"{name[:54].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def name_of(set_name: str, kind: str, content: bytes) -> str:
    """Name a part by its content, so that sending the next release changes no part of the running one."""
    return f"{short_name(set_name)}-{_ROLES[kind]}-{hashlib.sha256(content).hexdigest()[:12]}"


def is_part(set_name: str, kind: str, name: str) -> bool:
    """Whether `pack` gives such a name to a part of this set, or used to."""
    return bool(re.fullmatch("[0-9a-f]{12}", _suffix(set_name, kind, name))) or is_numbered(
        set_name, kind, name
    )


def is_numbered(set_name: str, kind: str, name: str) -> bool:
    """Whether a part is named as release 0.1.0 named them: by number."""
    return bool(re.fullmatch("[1-9][0-9]{0,2}", _suffix(set_name, kind, name)))


def _suffix(set_name: str, kind: str, name: str) -> str:
    prefix = f"{short_name(set_name)}-{_ROLES[kind]}-"
    return name.removeprefix(prefix) if name.startswith(prefix) else ""


def mark(revision: str | None, inline: str | None, siblings: Sequence[str]) -> str:
    """Name the release that some parts were packed for.

    `siblings` are its parts of one kind, so a ConfigMap's mark says nothing of a Secret's content.
    """
    return hashlib.sha256(orjson.dumps([revision or "", inline or "", siblings])).hexdigest()[:12]
