"""The Secret in which `applygate apply --set` keeps its inventory. docs/formats.md specifies it."""

import base64
import zlib
from typing import NamedTuple

import orjson

from applygate.engine.contract import Stored, read_stored
from applygate.kube import resources
from applygate.kube.access import Account
from applygate.model import inventory, names, objects
from applygate.model.objects import Json

_KEY = "inventory.gz"
_FORMAT = 1
_MOST_BYTES = 4 << 20
_GZIP = 16 + zlib.MAX_WBITS
# A lock that has not been renewed for this long is that of a run which was killed.
LOCK_SECONDS = 10.0


class Record(NamedTuple):
    """What the Secret holds."""

    status: Json  # in the shape of a ManifestSet's, with only the fields that a later run needs
    stored: Stored  # the same, for the engine


class Lock(NamedTuple):
    """Which run may write, and its latest sign of life."""

    holder: str
    renewed: str


def name_for(key: names.Key) -> str:
    """The name of a set's Secret."""
    return names.INVENTORY_PREFIX + key.name


def key_of(secret: Json) -> names.CommandKey:
    """The set that a Secret is of."""
    id_ = objects.identify(secret)
    return names.CommandKey(id_.namespace, id_.name.removeprefix(names.INVENTORY_PREFIX))


def empty(key: names.Key) -> Json:
    """The Secret of a set that has not applied anything."""
    metadata = {"namespace": key.namespace, "name": name_for(key), "labels": {names.INVENTORY: "true"}}
    return {"apiVersion": "v1", "kind": "Secret", "type": names.INVENTORY, "metadata": metadata}


async def get(account: Account, key: names.Key) -> Json | None:
    """Read a set's Secret. One of that name and of another type is not ours, and counts as absent."""
    if len(key.name) > names.LONGEST_COMMAND_SET:
        return None
    secret = await account.get(resources.SECRETS, key.namespace, name_for(key))
    return secret if secret and secret.get("type") == names.INVENTORY else None


async def all_in(account: Account, namespace: str) -> list[Json]:
    """Read the Secrets of all such sets of a namespace."""
    found = await account.list(resources.SECRETS, namespace, {"labelSelector": names.INVENTORY})
    return [each for each in found if each.get("type") == names.INVENTORY]


def lock_on(secret: Json) -> Lock | None:
    """The lock on a Secret, if a run holds one or has left one behind."""
    notes = objects.annotations(secret)
    return Lock(notes[names.LOCKED_BY], notes.get(names.RENEWED, "")) if names.LOCKED_BY in notes else None


def encode(status: Json) -> Json:
    """The Secret's `data` for a status."""
    packed = zlib.compress(orjson.dumps(status | {"format": _FORMAT}), wbits=_GZIP)
    return {_KEY: base64.b64encode(packed).decode()}


def decode(secret: Json | None) -> Record:
    """What a Secret holds; nothing, if there is none. Raises inventory.Unreadable."""
    if secret is None or not (packed := objects.dig(secret, "data", _KEY)):
        return Record({}, Stored())
    where = f"the inventory in the Secret {secret['metadata']['namespace']}/{secret['metadata']['name']}"
    try:
        status = orjson.loads(zlib.decompressobj(_GZIP).decompress(base64.b64decode(packed), _MOST_BYTES))
        if status.pop("format") == _FORMAT:
            return Record(status, read_stored({"status": status}))
    # Whoever may edit Secrets can have put anything there.
    except (ValueError, LookupError, TypeError, AttributeError, zlib.error):
        raise inventory.Unreadable(f"{where} is damaged, or was written by a newer applygate") from None
    raise inventory.Unreadable(f"{where} was written by a newer applygate")
