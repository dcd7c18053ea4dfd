"""The `digest` of a `manifestsFrom` entry."""

import hashlib
from collections.abc import Sequence


def source_digest(values: Sequence[bytes]) -> str:
    """Compute the `digest` of a `manifestsFrom` entry from its keys' values, in the order of their names.

    The values are as stored: still gzipped, but not in base64.
    """
    return f"sha256:{hashlib.sha256(b''.join(values)).hexdigest()}"
