"""Chooses the namespace in which the operator keeps stored releases and the key for `restart-on`.

Both would reveal tenants' Secrets, so they must not end up in `default` merely because nobody named a
namespace.
"""

import logging

from applygate.kube import resources
from applygate.kube.auth.credentials import Login
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import names, objects
from applygate.sets import signing
from applygate.sets.rollback.store import SYSTEM_NAMESPACE, ReleaseStore

log = logging.getLogger(__name__)
OLD_NAMESPACE = "default"  # where applygate 0.2.0 stored them outside a Pod, if no namespace was named


def choose_namespace(flag: str | None, login: Login) -> str:
    """Return the namespace that the flag, the Pod or the context names, or else `applygate-system`."""
    if flag:
        return flag
    # Many tools write `default` into a context, so `default` there does not count as a choice.
    if login.in_pod or login.namespace != OLD_NAMESPACE:
        return login.namespace
    return SYSTEM_NAMESPACE


async def move_from_old_namespace(cluster: Cluster, store: ReleaseStore, shard: str | None) -> None:
    """Move the stored releases and the key from `default` to the store's namespace.

    Nothing is deleted before everything is copied, so the move can run again after an ApiError or a kill.
    """
    old_store = ReleaseStore(cluster, OLD_NAMESPACE)
    try:
        key = await signing.find_key(cluster, OLD_NAMESPACE)
        stored = await old_store.list_by_set()
    except ApiError as error:
        if error.code != 403:
            raise
        log.warning("cannot tell whether %s holds stored releases to move: %s", OLD_NAMESPACE, error)
        return
    if not key and not stored:
        return

    # The operator of another shard or other namespaces may still store in `default`, and need the key there.
    staying = stored.keys() & await _sets_of_other_operators(cluster, shard)
    moving = stored.keys() - staying
    if key:
        await signing.copy_key(cluster, key, store.namespace)
    for owner in moving:
        await old_store.copy(owner, store)

    try:
        for owner in moving:
            await old_store.delete(stored[owner])
        if key and not staying:
            await old_store.delete([key])
    except ApiError as error:
        if error.code != 403:
            raise
        log.warning(
            "the stored releases and the key are copied to %s, but also remain in %s: %s. "
            "Grant the operator delete on secrets there, and restart it",
            store.namespace,
            OLD_NAMESPACE,
            error,
        )
        return
    log.info(
        "moved the stored releases of %d sets from %s to %s", len(moving), OLD_NAMESPACE, store.namespace
    )
    if staying:
        log.warning("the key and the releases of %d sets of other operators stay in default", len(staying))


async def _sets_of_other_operators(cluster: Cluster, shard: str | None) -> set[names.Key]:
    """Return the sets that are in another shard, or outside this operator's namespaces."""
    others = set()
    for body in await cluster.own.list(resources.SETS, "", {}, metadata_only=True):
        key = names.Key.of(body)
        in_scope = not cluster.namespaces or key.namespace in cluster.namespaces
        if not in_scope or objects.labels(body).get(names.SHARD) != shard:
            others.add(key)
    return others
