"""Whose rights a diff's dry runs use: the set's account's where that can be, else the user's own."""

import contextlib

from applygate.cli import setfiles, terminal
from applygate.kube import access, resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError


async def account(cluster: Cluster, written: setfiles.Written) -> access.Account:
    theirs = access.for_set(cluster.client, written.key.namespace, written.spec.service_account_name)
    if obstacle := await _obstacle(cluster, written, theirs):
        terminal.complain("warning", f"checked with your rights, not those of {theirs.user}: {obstacle}")
        return access.Account(cluster.client, None, theirs.confined)
    return theirs


async def _obstacle(cluster: Cluster, written: setfiles.Written, theirs: access.Account) -> str | None:
    namespace, name = written.key.namespace, written.spec.service_account_name
    try:
        await theirs.may("get", resources.SETS, *written.key)  # anyone may ask, so a 403 is about us
    except ApiError as error:
        if error.code != 403:
            raise
        return "you may not impersonate it"
    if not name:
        installed = await cluster.catalog.resolve(resources.SETS.api_version, resources.SETS.kind)
        return None if installed else "applygate is not installed yet"
    with contextlib.suppress(ApiError):  # the right to impersonate does not include the right to read
        if await cluster.own.get(resources.SERVICE_ACCOUNTS, namespace, name, brief=True) is None:
            return "that account does not exist yet"
    return None
