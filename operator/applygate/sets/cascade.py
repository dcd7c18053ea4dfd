"""Finds out afterwards how a set came to be deleted: with `--cascade=orphan`, or along with its CRD.

All that tells of the first is a finalizer, which the garbage collector removes at once.
"""

from applygate.kube import resources
from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.model import names, objects
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Event, Request, is_restored

_MOST_VERSIONS = 50
_NO_HISTORY = (400, 410, 422)  # compacted, or not a thing that this server keeps


class Orphaning:
    """Remembers whether one set's deletion orphans its objects. The status stores the answer."""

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
        """Before anything is deleted, find a finalizer that no watch event has shown. In doubt, orphan."""
        if self.found is not None:
            return []
        was = await was_orphaned(account, key, uid, self._version)
        self.found = self.found or was is not False
        if was is not None:
            return []
        why = "the server no longer tells whether the set was deleted with --cascade=orphan"
        return [
            Event(Reason.ORPHANED, f"its objects are kept, as {why}. Delete them by hand if that was meant")
        ]


async def is_uninstall(account: Account) -> bool:
    """Whether sets are being deleted only because their CRD is. Their objects must then stay."""
    crd = await account.get(resources.CRDS, "", resources.SETS.full_name, brief=True)
    return crd is None or "deletionTimestamp" in crd["metadata"]


async def was_orphaned(account: Account, key: names.Key, uid: str, version: int) -> bool | None:
    """Whether any version of a set between its deletion and `version` had the finalizer `orphan`.

    None if those versions are no longer stored. Raises ApiError if asking again may tell.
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
            found = await account.list(resources.SETS, key.namespace, query, brief=True)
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
