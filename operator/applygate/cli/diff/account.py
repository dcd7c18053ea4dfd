"""Whose rights a diff's dry runs use: the set's account's where that can be, else the user's own."""

import contextlib

from applygate.cli import setfiles, terminal
from applygate.kube import access, resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import names


async def account(cluster: Cluster, written: setfiles.Written) -> access.Account:
    """The account for a set's dry runs. Warns if that is not the set's own."""
    usable, warning = await nearest(cluster, written.key, written.spec.service_account_name)
    if warning:
        terminal.complain("warning", warning)
    return usable


async def nearest(cluster: Cluster, key: names.Key, name: str | None) -> tuple[access.Account, str | None]:
    """A set's account if the user can act as it. Else the user, within the set's bounds, and a warning."""
    theirs = access.for_set(cluster.client, key.namespace, name)
    if obstacle := await _obstacle(cluster, key, name, theirs):
        warning = f"checked with your rights, not those of {theirs.user}: {obstacle}"
        return access.Account(cluster.client, None, theirs.confined), warning
    return theirs, None


async def _obstacle(cluster: Cluster, key: names.Key, name: str | None, theirs: access.Account) -> str | None:
    try:
        await theirs.may("get", resources.SETS, *key)  # anyone may ask, so a 403 is about us
    except ApiError as error:
        if error.code != 403:
            raise
        return "you may not impersonate it"
    if not name:
        installed = await cluster.catalog.resolve(resources.SETS.api_version, resources.SETS.kind)
        return None if installed else "applygate is not installed yet"
    with contextlib.suppress(ApiError):  # the right to impersonate does not include the right to read
        if await cluster.own.get(resources.SERVICE_ACCOUNTS, key.namespace, name, brief=True) is None:
            return "that account does not exist yet"
    return None
