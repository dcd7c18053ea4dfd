"""Connect to a cluster, and share one client, one discovery cache and the watches."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from applygate.kube.access import USUAL_WRITES, Account, WriteOptions
from applygate.kube.auth.credentials import Credentials
from applygate.kube.catalog import Catalog
from applygate.kube.client import Client
from applygate.kube.resources import Resource
from applygate.kube.retries import CommandRetries
from applygate.kube.stream import Scope
from applygate.kube.watches import Watches
from applygate.model.objects import Json


@dataclass(frozen=True)
class Cluster:
    """One cluster's client, with the discovery cache and the watches that all its users share."""

    client: Client
    catalog: Catalog
    watches: Watches
    namespaces: tuple[str, ...]  # where our own credentials have permissions; empty for everywhere
    write_options: WriteOptions = USUAL_WRITES  # for our own credentials

    @property
    def own(self) -> Account:
        """An Account with our own credentials, which impersonates nobody."""
        return Account(self.client, options=self.write_options)

    def reader_for(self, account: Account, namespace: str) -> Account:
        """Choose the Account that reads and watches a namespace on behalf of `account`.

        Use our own credentials wherever they have permissions, so that watches are shared, and `account`
        elsewhere.
        """
        return self.own if not self.namespaces or namespace in self.namespaces else account

    def scope(
        self, account: Account, resource: Resource, namespace: str, metadata_only: bool = False
    ) -> Scope:
        """Return the scope in which to watch a kind in a namespace on behalf of `account`."""
        return Scope(
            resource, namespace, metadata_only=metadata_only, user=self.reader_for(account, namespace).user
        )


@contextlib.asynccontextmanager
async def connect(
    kubeconfig: str | None = None,
    context: str | None = None,
    namespaces: tuple[str, ...] = (),
    watch_seconds: int = 60,
    light: bool = False,
    retries: CommandRetries | None = None,
    user_fields: Json | None = None,
) -> AsyncIterator[Cluster]:
    """Load credentials and yield a Cluster, whose shared watches and connections are closed on exit.

    `light` chooses the transport that is quick to import. Raises ConfigError if there are
    no usable credentials.
    """
    credentials = Credentials(kubeconfig, context, user_fields)
    await credentials.current()
    client = Client(credentials, light, retries)
    watches = Watches(client, watch_seconds)
    try:
        yield Cluster(client, Catalog(client), watches, namespaces)
    finally:
        for shared in watches.shared.values():
            if shared.stream:
                shared.stream.close()
        await client.close()
