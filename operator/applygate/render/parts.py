"""Name and hash *parts*: the ConfigMaps and Secrets in which `applygate pack` stores a set's manifests."""

import hashlib
import re
from collections.abc import Sequence

import orjson

from applygate.model import names

LABEL = f"{names.GROUP}/pack"  # its value is the set's `short_name`
PACKED_FOR = f"{names.GROUP}/packed-for"  # an annotation, whose value comes from `mark`
KEY = "manifests.json.gz"
_INFIXES = {"ConfigMap": "pack", "Secret": "pack-secrets"}


def short_name(name: str) -> str:
    """Shorten a set's name to fit a label's value, which also leaves room for a suffix."""
    if len(name) <= 63:
        return name
    return f"{name[:54].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def name_of(set_name: str, kind: str, number: int) -> str:
    """Return the name of a set's part of one kind. Parts are numbered from 1."""
    return f"{_prefix(set_name, kind)}{number}"


def is_part(set_name: str, kind: str, name: str) -> bool:
    """Return whether `pack` could have given this name to a part of this set."""
    return bool(re.fullmatch(re.escape(_prefix(set_name, kind)) + "[1-9][0-9]{0,2}", name))


def _prefix(set_name: str, kind: str) -> str:
    return f"{short_name(set_name)}-{_INFIXES[kind]}-"


def mark(revision: str | None, inline: str | None, digests: Sequence[str | None]) -> str:
    """Return a hash that identifies the release for which some parts were packed.

    `digests` are those of the parts of one kind, so the hash on a ConfigMap reveals nothing about a Secret.
    """
    return hashlib.sha256(orjson.dumps([revision or "", inline or "", digests])).hexdigest()[:12]


def source_digest(values: Sequence[bytes]) -> str:
    """Compute the `digest` of a `manifestsFrom` entry from its keys' values, in the order of their names.

    The values are as stored: still gzipped, but not in base64.
    """
    return f"sha256:{hashlib.sha256(b''.join(values)).hexdigest()}"
