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


def name_of(set_name: str, kind: str, number: int) -> str:
    """Name a set's part of one kind. They are numbered from 1."""
    return f"{_prefix(set_name, kind)}{number}"


def is_part(set_name: str, kind: str, name: str) -> bool:
    """Whether `pack` gives such a name to a part of this set."""
    return bool(re.fullmatch(re.escape(_prefix(set_name, kind)) + "[1-9][0-9]{0,2}", name))


def _prefix(set_name: str, kind: str) -> str:
    return f"{short_name(set_name)}-{_ROLES[kind]}-"


def mark(revision: str | None, inline: str | None, digests: Sequence[str | None]) -> str:
    """Name the release that some parts were packed for.

    `digests` are those of its parts of one kind, so a ConfigMap's mark says nothing of a Secret's content.
    """
    return hashlib.sha256(orjson.dumps([revision or "", inline or "", digests])).hexdigest()[:12]
