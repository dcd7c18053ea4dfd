"""Load the server's address and the user's credentials, from a kubeconfig or the Pod's service account."""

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

from applygate.kube.auth import exec_plugin, kubeconfig
from applygate.kube.auth.exec_plugin import Credential
from applygate.kube.auth.kubeconfig import ConfigEntry, KubeContext
from applygate.kube.errors import ConfigError
from applygate.kube.http import proxies, tls
from applygate.model.objects import Json, dig

log = logging.getLogger(__name__)
IMPERSONATE_USER = "Impersonate-User"
_REFRESH_SECONDS = 60.0
_MIN_RELOAD_SECONDS = 1.0
_EARLY_SECONDS = 30.0  # a plugin's long-lived credential is renewed this long before it expires

Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Login:
    """All that a request needs to reach the server and authenticate, as it was last loaded."""

    server: str
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)  # the value of the Authorization header
    server_name: str | None  # the name to expect in the server's certificate, if not its host
    proxy: str | None = field(repr=False)  # a URL, which may hold a password
    namespace: str  # the context's or the Pod's
    acting_as: Headers = ()  # the impersonation headers for the kubeconfig's `as`
    expires: float = math.inf  # in seconds since the epoch
    in_pod: bool = False  # the login is the Pod's own service account, and not from a kubeconfig


class Credentials:
    """Load the Login, and keep it fresh.

    The files are read again every minute and after a 401, so rotated tokens keep working. An exec plugin's
    credential is kept until it expires or is rejected. Only a request with no usable login waits for a
    reload, because a slow plugin must not make the operator lose its Lease.
    """

    def __init__(
        self, kubeconfig: str | None = None, context: str | None = None, user_fields: Json | None = None
    ) -> None:
        self._user_fields = user_fields or {}  # from flags such as --as, which overrule the kubeconfig's
        self._kubeconfig = kubeconfig
        self._context = context
        self._chosen: KubeContext | None = None  # what the files said when they were last read
        self._login: Login | None = None
        self._loaded_at = -math.inf  # when the last load ended, on the monotonic clock
        self._is_first = True  # there has been at most one load
        self._loading: asyncio.Task[Login] | None = None  # the latest load, which callers share
        self._tls: tuple[tls.Settings, ssl.SSLContext] | None = None  # the last context, and its settings
        self._from_plugin: tuple[ConfigEntry, Credential] | None = (
            None  # the plugin's last credential, and its user
        )
        self._renew_at = math.inf  # when to run the plugin again, in seconds since the epoch

    async def current(self, refused: Login | None = None) -> Login:
        """Return the login to use, and reload it in the background if it is old.

        Pass the login that got a 401 as `refused`, to wait for a new one. Raises ConfigError if no login has
        ever loaded.
        """
        login = self._login
        age = time.monotonic() - self._loaded_at
        now = time.time()
        is_refused = login is not None and login == refused
        is_usable = login is not None and not is_refused and now < login.expires
        if is_refused or now >= self._renew_at:
            self._from_plugin = None
        if is_refused:
            pause = 0 if self._is_first else _MIN_RELOAD_SECONDS
        elif is_usable and now < self._renew_at:
            pause = _REFRESH_SECONDS
        else:
            pause = _MIN_RELOAD_SECONDS
        if login and age < pause:
            return login
        if self._loading is None or self._loading.done():
            self._loading = asyncio.create_task(self._refresh())
        return login if login and is_usable else await asyncio.shield(self._loading)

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
        # Keep the context, or `kubectl config use-context` would move a running operator to another cluster.
        self._context = chosen.name
        cluster = chosen.cluster
        server = _server(cluster)
        if self._login and server != self._login.server:
            raise ConfigError(f"the context {self._context} now names another server")
        proxy = proxies.choose(server, cluster.text("proxy-url"))
        acting_as = _impersonation_headers(
            chosen.user._replace(fields=chosen.user.fields | self._user_fields)
        )
        # As in kubectl, credentials never go over plain HTTP, which is what `kubectl proxy` serves.
        credential = Credential()
        settings = tls.Settings(insecure=True)
        if server.startswith("https:"):
            credential = await self._find_credential(chosen)
            insecure = cluster.fields.get("insecure-skip-tls-verify") is True
            authority = cluster.content("certificate-authority")
            settings = tls.Settings(authority, insecure, credential.certificate, credential.key)
        if not all(
            each.isprintable() for each in (credential.authorization or "", *dict(acting_as).values())
        ):
            raise ConfigError(f"the token or the `as` of {chosen.user.name} has a control character in it")
        # Reuse the TLS context while the certificates are the same, because connections are pooled by
        # context.
        if self._tls is None or self._tls[0] != settings:
            self._tls = settings, tls.context(settings)
        return Login(
            server=server,
            tls=self._tls[1],
            authorization=credential.authorization,
            server_name=_server_name(cluster),
            proxy=proxy,
            namespace=chosen.namespace or "default",
            acting_as=acting_as,
            expires=credential.expires,
            in_pod=not chosen.name,
        )

    async def _find_credential(self, chosen: KubeContext) -> Credential:
        """Find the user's token or client certificate. The kubeconfig's own comes before a plugin's."""
        user = chosen.user
        certificate = user.content("client-certificate")
        written = Credential(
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
        if self._from_plugin is None or self._from_plugin[0] != user:
            self._from_plugin = user, await exec_plugin.run(user, chosen.cluster)
            expires = self._from_plugin[1].expires
            self._renew_at = expires - (_EARLY_SECONDS if expires - time.time() > 4 * _EARLY_SECONDS else 0)
        return self._from_plugin[1]


def _server(cluster: ConfigEntry) -> str:
    """Return the server's URL with any path prefix, ready for an API path to be appended."""
    written = cluster.text("server").strip()
    try:
        url = urlsplit(written if "://" in written else f"http://{written}")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError
        url.hostname.encode("idna")
    except ValueError:
        raise ConfigError(f"the server of the cluster {cluster.name} is not an http or https URL") from None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{quote(url.path.rstrip('/'), safe='/%:@')}"


def _server_name(cluster: ConfigEntry) -> str | None:
    try:
        return cluster.text("tls-server-name").encode("idna").decode() or None
    except ValueError:
        raise ConfigError(f"the tls-server-name of the cluster {cluster.name} is not a host name") from None


def _authorization(user: ConfigEntry) -> str | None:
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


def _impersonation_headers(user: ConfigEntry) -> Headers:
    """Return the headers for a kubeconfig's `as`, `as-uid`, `as-groups` and `as-user-extra`, `as` first."""
    groups = user.fields.get("as-groups") or []
    extra = user.fields.get("as-user-extra") or {}
    if not isinstance(extra, dict) or not all(isinstance(each, list) for each in (groups, *extra.values())):
        raise ConfigError(f"as-groups of {user.name}, and each value of its as-user-extra, must be a list")
    found = [("Impersonate-Uid", user.text("as-uid"))] if user.text("as-uid") else []
    found += [("Impersonate-Group", str(group)) for group in groups]
    for key, values in extra.items():
        found += [(f"Impersonate-Extra-{quote(str(key), safe='')}", str(value)) for value in values]
    if found and not user.text("as"):
        raise ConfigError(f"the user {user.name} has as-uid, as-groups or as-user-extra, but no `as`")
    if not user.text("as"):
        return ()
    return (IMPERSONATE_USER, user.text("as")), *found
