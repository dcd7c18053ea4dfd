"""The `digest` of a `manifestsFrom` entry."""

import hashlib
from collections.abc import Sequence


def source_digest(values: Sequence[bytes]) -> str:
    """Hash the selected keys' bytes, given as stored (still gzipped, not base64) and in name order."""
    return f"sha256:{hashlib.sha256(b''.join(values)).hexdigest()}"
