"""Where the cluster is and who we are: from a kubeconfig, or from the Pod's service account."""

import asyncio
import base64
import dataclasses
import logging
import math
import os
import ssl
import time
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from applygate.kube.auth import exec_plugin, impersonation, kubeconfig
from applygate.kube.auth.exec_plugin import Issued
from applygate.kube.auth.kubeconfig import Context, Entry
from applygate.kube.errors import ConfigError
from applygate.kube.http import proxies, tls
from applygate.model.objects import dig

log = logging.getLogger(__name__)
_REFRESH_SECONDS = 60.0
_AT_MOST_EVERY = 1.0
_EARLY_SECONDS = 30.0  # a plugin's long-lived answer is renewed this much before it expires


@dataclass(frozen=True)
class Login:
    """All that a request needs to reach the server and authenticate, as it was last loaded."""

    server: str
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)  # the value of the Authorization header
    server_name: str | None  # the name to expect in the server's certificate, if not its host
    proxy: str | None = field(repr=False)  # a URL, which may hold a password
    namespace: str  # the context's or the Pod's
    acting_as: impersonation.Headers = ()  # the headers for the kubeconfig's `as`
    expires: float = math.inf  # in seconds since the epoch
    in_pod: bool = False  # it is the Pod's own service account, and not from a kubeconfig


class Credentials:
    """Loads the Login, and keeps it fresh.

    The files are read again every minute and after a 401, so rotated tokens keep working. A plugin's answer
    is kept until it expires or is refused. Only a request with no usable login waits for a reading: a slow
    plugin must not cost us the Lease.
    """

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._chosen: Context | None = None  # what the files said when they were last read
        self._login: Login | None = None
        self._loaded_at = -math.inf  # when the last reading ended, on the monotonic clock
        self._is_first = True  # there has been at most one reading
        self._reading: asyncio.Task[Login] | None = None  # the latest reading, which callers share
        # The last TLS context and the plugin's last answer, each after what it was made from.
        self._tls: tuple[tls.Settings, ssl.SSLContext] | None = None
        self._answer: tuple[Entry, Issued] | None = None
        self._renew_at = math.inf  # when to run the plugin again, in seconds since the epoch

    async def current(self, refused: Login | None = None) -> Login:
        """Return the login to use, and start a new reading in the background if it is old.

        Pass the login that got a 401 as `refused`, to wait for a new one. Raises ConfigError if none has ever
        loaded.
        """
        login = self._login
        age = time.monotonic() - self._loaded_at
        now = time.time()
        is_refused = login is not None and login == refused
        is_usable = login is not None and not is_refused and now < login.expires
        if is_refused or now >= self._renew_at:
            self._answer = None
        if is_refused:
            pause = 0 if self._is_first else _AT_MOST_EVERY
        else:
            pause = _REFRESH_SECONDS if is_usable and now < self._renew_at else _AT_MOST_EVERY
        if login and age < pause:
            return login
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._refresh())
        return login if login and is_usable else await asyncio.shield(self._reading)

    async def _refresh(self) -> Login:
        """Load the login again. On failure, keep the old one if there is one."""
        self._is_first = self._login is None
        try:
            self._login = await self._load()
        except Exception as error:
            if self._login is None:
                raise ConfigError(f"cannot load cluster credentials: {error}") from None
            log.warning("keeping the old credentials: %s", error)
        self._loaded_at = time.monotonic()
        return self._login

    async def _load(self) -> Login:
        # A pipe, as from `--kubeconfig <(...)`, can be read only once.
        if self._chosen is None or os.path.isfile(self._chosen.user.file):
            self._chosen = kubeconfig.choose(self._kubeconfig, self._context)
        chosen = self._chosen
        # Chosen once, or `kubectl config use-context` would move a running operator to another cluster.
        self._context = chosen.name
        cluster = chosen.cluster
        server = _server(cluster)
        if self._login and server != self._login.server:
            raise ConfigError(f"the context {self._context} now names another server")
        proxy = proxies.choose(server, cluster.text("proxy-url"))
        acting_as = impersonation.headers(chosen.user)
        # As in kubectl, credentials never go over plain HTTP, which is what `kubectl proxy` serves.
        issued = Issued()
        settings = tls.Settings(insecure=True)
        if server.startswith("https:"):
            issued = await self._prove(chosen)
            insecure = cluster.fields.get("insecure-skip-tls-verify") is True
            authority = cluster.content("certificate-authority")
            settings = tls.Settings(authority, insecure, issued.certificate, issued.key)
        if not all(each.isprintable() for each in (issued.authorization or "", *dict(acting_as).values())):
            raise ConfigError(f"the token or the `as` of {chosen.user.name} has a control character in it")
        # The same context serves while the certificates are the same, because connections are pooled by it.
        if self._tls is None or self._tls[0] != settings:
            self._tls = settings, tls.context(settings)
        return Login(
            server=server,
            tls=self._tls[1],
            authorization=issued.authorization,
            server_name=_server_name(cluster),
            proxy=proxy,
            namespace=chosen.namespace or "default",
            acting_as=acting_as,
            expires=issued.expires,
            in_pod=not chosen.name,
        )

    async def _prove(self, chosen: Context) -> Issued:
        """Find the user's proof of identity. What is written in the file comes before a plugin's."""
        user = chosen.user
        certificate = user.content("client-certificate")
        written = Issued(
            _authorization(user), certificate, user.content("client-key") if certificate else b""
        )
        if written.authorization:
            return written
        if provider := user.fields.get("auth-provider"):
            if (name := dig(provider, "name")) != "oidc":
                raise ConfigError(f"the auth-provider {name} is gone from kubectl too; use its exec plugin")
            from applygate.kube.auth import oidc

            return dataclasses.replace(await oidc.log_in(user), certificate=certificate, key=written.key)
        if certificate or not user.fields.get("exec"):
            return written
        if self._answer is None or self._answer[0] != user:
            self._answer = user, await exec_plugin.run(user, chosen.cluster)
            expires = self._answer[1].expires
            self._renew_at = expires - (_EARLY_SECONDS if expires - time.time() > 4 * _EARLY_SECONDS else 0)
        return self._answer[1]


def _server(cluster: Entry) -> str:
    """Return the server's URL, with any path prefix, ready to have an API path added."""
    written = cluster.text("server").strip()
    try:
        url = urlsplit(written if "://" in written else f"http://{written}")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError
        url.hostname.encode("idna")
    except ValueError:
        raise ConfigError(f"the server of the cluster {cluster.name} is not an http or https URL") from None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{quote(url.path.rstrip('/'), safe='/%:@')}"


def _server_name(cluster: Entry) -> str | None:
    try:
        return cluster.text("tls-server-name").encode("idna").decode() or None
    except ValueError:
        raise ConfigError(f"the tls-server-name of the cluster {cluster.name} is not a host name") from None


def _authorization(user: Entry) -> str | None:
    """Return the Authorization header for a user's token or password. A readable tokenFile comes first."""
    token = user.text("token")
    try:
        token = kubeconfig.decode(user.content("tokenFile")).strip() or token
    except ConfigError:
        if not token:
            raise
    if user.text("tokenFile") and not token:
        raise ConfigError(f"the tokenFile of {user.name} is empty")
    if not user.text("username"):
        return f"Bearer {token.strip()}" if token else None
    if token:
        raise ConfigError(f"the user {user.name} has both a token and a username")
    return "Basic " + base64.b64encode(f"{user.text('username')}:{user.text('password')}".encode()).decode()
