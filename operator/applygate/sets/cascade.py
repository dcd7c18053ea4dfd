"""Finds out whether a set was deleted with `--cascade=orphan`, or along with its CRD.

The only sign of `--cascade=orphan` is a finalizer that the garbage collector removes at once.
"""

from applygate.kube import resources
from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.model import names, objects
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Event, Request, is_restored

_MOST_VERSIONS = 50
_NO_HISTORY = (400, 410, 422)  # the version is compacted, or the server keeps no old versions


class Orphaning:
    """Remembers whether a set's deletion orphans its objects. The status stores the answer."""

    def __init__(self, body: Json) -> None:
        status = body.get("status") or {}
        is_own_status = not is_restored(body["metadata"].get("uid"), status)
        self.found: bool | None = status.get("orphaning") if is_own_status else None  # None until known
        self.update(body)

    def update(self, body: Json) -> None:
        """Take in a newer version of the set."""
        self._version = objects.resource_version(body)
        if Request.of(body).orphaning:
            self.found = True

    async def look_back(self, account: Account, key: names.Key, uid: str) -> list[Event]:
        """Look for an orphan finalizer that no watch event has shown. In doubt, the objects are orphaned."""
        if self.found is not None:
            return []
        was = await _was_orphaned(account, key, uid, self._version)
        self.found = self.found or was is not False
        if was is not None:
            return []
        why = "the server no longer tells whether the set was deleted with --cascade=orphan"
        return [
            Event(Reason.ORPHANED, f"its objects are kept, as {why}. Delete them by hand if that was meant")
        ]


async def is_uninstall(account: Account) -> bool:
    """Return whether the ManifestSet CRD is being deleted. The objects of all sets must then stay."""
    crd = await account.get(resources.CRDS, "", resources.SETS.full_name, metadata_only=True)
    return crd is None or "deletionTimestamp" in crd["metadata"]


async def _was_orphaned(account: Account, key: names.Key, uid: str, version: int) -> bool | None:
    """Return whether any version of a set between its deletion and `version` had the finalizer `orphan`.

    Returns None if etcd no longer has those versions. Raises ApiError if a retry may give an answer.
    """
    for _ in range(_MOST_VERSIONS):
        if version <= 1:
            return False
        query = {
            "fieldSelector": f"metadata.name={key.name}",
            "resourceVersion": str(version - 1),
            "resourceVersionMatch": "Exact",
        }
        try:
            found = await account.list(resources.SETS, key.namespace, query, metadata_only=True)
        except ApiError as error:
            if error.code in _NO_HISTORY:
                break
            raise
        if not found or (earlier := Request.of(found[0])).uid != uid or not earlier.deleting:
            return False
        if earlier.orphaning:
            return True
        version = objects.resource_version(found[0])
    return None
