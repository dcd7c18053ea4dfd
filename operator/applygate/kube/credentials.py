"""Where the cluster is and who we are: from a kubeconfig, or from the Pod's service account."""

import asyncio
import base64
import contextlib
import logging
import os
import ssl
import time
from dataclasses import dataclass
from typing import Any, cast

import orjson
import yaml

from applygate.kube.errors import ConfigError
from applygate.model.objects import Json, dig

log = logging.getLogger(__name__)
_PLUGIN_SECONDS = 120  # long enough for a login in a browser
_REFRESH_SECONDS = 60.0
_AT_MOST_EVERY = 1.0


@dataclass(frozen=True)
class Login:
    """All that a request needs to reach the server and authenticate, as it was last loaded."""

    server: str
    tls: ssl.SSLContext
    authorization: str | None  # the value of the Authorization header
    server_name: str | None  # the name to expect in the server's certificate, if not its host
    proxy: str | None
    namespace: str  # the context's or the Pod's


class Credentials:
    """Loads the Login, and keeps it fresh.

    It is read again every minute and after a 401, so rotated tokens and exec plugins keep working. Only a
    request with no usable login waits for a reading: a slow plugin must not cost us the Lease.
    """

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
        self._context = context
        self._login: Login | None = None
        self._loaded_at = 0.0  # when the last reading ended, on the monotonic clock
        self._reading: asyncio.Task[Login] | None = None  # the latest reading, which callers share
        # The last TLS context, after what it was built from.
        self._tls: tuple[object, ssl.SSLContext] | None = None

    async def current(self, refused: Login | None = None) -> Login:
        """Return the login to use, and start a new reading in the background if it is old.

        Pass the login that got a 401 as `refused`, to wait for a new one. Raises ConfigError if none has ever
        loaded.
        """
        login, age = self._login, time.monotonic() - self._loaded_at
        if login and age < (_AT_MOST_EVERY if login is refused else _REFRESH_SECONDS):
            return login
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._refresh())
        return login if login and login is not refused else await asyncio.shield(self._reading)

    async def _refresh(self) -> Login:
        """Load the login again. On failure, keep the old one if there is one."""
        try:
            self._login = await self._load()
        except Exception as error:
            # A YAML error quotes the line, which may hold a token.
            words = "the kubeconfig is not valid YAML" if isinstance(error, yaml.YAMLError) else error
            if self._login is None:
                raise ConfigError(f"cannot load cluster credentials: {words}") from None
            log.warning("keeping the old credentials: %s", words)
        self._loaded_at = time.monotonic()
        return self._login

    async def _load(self) -> Login:
        from kubernetes.aio import client, config  # half a second, so not before it is needed

        settings = client.Configuration()
        path = self._kubeconfig or os.path.expanduser("~/.kube/config")
        if any(os.path.exists(each) for each in path.split(os.pathsep)):
            namespace = await self._from_kubeconfig(path, settings)
        elif not self._kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(settings, try_refresh_token=False)
            namespace = _read(os.path.join(os.path.dirname(settings.ssl_ca_cert), "namespace")).decode()
        else:
            raise ConfigError(f"there is no kubeconfig at {path}")
        return Login(
            server=settings.host,
            tls=self._tls_context(settings),
            authorization=(settings.api_key.get("BearerToken") or "").strip() or None,
            server_name=settings.tls_server_name,
            proxy=settings.proxy,
            namespace=namespace or "default",
        )

    async def _from_kubeconfig(self, path: str, settings: Any) -> str | None:
        """Fill in the settings from the kubeconfig, and return the context's namespace."""
        from kubernetes.aio.config import kube_config

        files = kube_config.KubeConfigMerger(path)
        # Chosen once, or `kubectl config use-context` would move a running operator to another cluster.
        # The first file that names one wins, as in kubectl; the library would take the last.
        named = (each.get("current-context") for each in files.config_files.values())
        self._context = self._context or next(filter(None, named), None)
        if not self._context:
            raise ConfigError(f"{path} has no current context")
        loader = kube_config.KubeConfigLoader(files.config, self._context, config_base_path=None)
        context = loader.current_context["context"]
        cluster = files.config["clusters"].get_with_name(context["cluster"])
        user = files.config["users"].get_with_name(context.get("user"), safe=True)
        server = cluster["cluster"]["server"].rstrip("/")
        if self._login and server != self._login.server:
            raise ConfigError(f"the context {self._context} now names another server")
        if user is None and server.startswith("https:"):
            raise ConfigError(f"the context {self._context} has no user")
        fields = (user.value.get("user") if user else None) or {}
        # The library would go on as nobody when a plugin fails, and wait for ever when one hangs.
        if plugin := fields.pop("exec", None):
            fields |= await _run_plugin(plugin, user.path, cluster.value["cluster"], cluster.path)
        await loader.load_and_set(settings)
        return cast(str | None, context.get("namespace"))

    def _tls_context(self, settings: Any) -> ssl.SSLContext:
        """Build the TLS context for these settings.

        The last one is reused while the certificates are the same, because connections are pooled by it.
        """
        files = (settings.ssl_ca_cert, settings.cert_file, settings.key_file)
        identity = (settings.verify_ssl, *(file and _read(file) for file in files))
        if self._tls is None or self._tls[0] != identity:
            tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
            # Python 3.13 turned this on, and it rejects the CAs of many clusters that kubectl accepts.
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if not settings.verify_ssl:
                tls.check_hostname = False
                tls.verify_mode = ssl.CERT_NONE
            if settings.cert_file:
                tls.load_cert_chain(settings.cert_file, settings.key_file)
            self._tls = identity, tls
        return self._tls[1]


async def _run_plugin(plugin: Json, source: str, cluster: Json, cluster_source: str) -> Json:
    """Run an exec plugin, and return its credentials as fields of a kubeconfig's user.

    The sources are the kubeconfig files that relative paths start from.
    """
    name = plugin["command"]
    spec: Json = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster, cluster_source)
    question = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    env = os.environ | {each["name"]: each["value"] for each in plugin.get("env") or ()}
    try:
        # Its standard error stays ours: that is where a plugin tells a person how to log in.
        process = await asyncio.create_subprocess_exec(
            _beside(source, name) if os.sep in name else name,
            *plugin.get("args") or (),
            env=env | {"KUBERNETES_EXEC_INFO": orjson.dumps(question).decode()},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        hint = plugin.get("installHint") or ""
        raise ConfigError(f"cannot run the plugin {name}: {error.strerror}. {hint}".strip()) from None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _PLUGIN_SECONDS)
    except TimeoutError:
        raise ConfigError(f"the plugin {name} did not answer in {_PLUGIN_SECONDS} s") from None
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise ConfigError(f"the plugin {name} exited with {process.returncode}")
    status: Json = {}
    with contextlib.suppress(orjson.JSONDecodeError):
        status = dig(orjson.loads(output), "status") or {}
    fields = {"token": status["token"]} if status.get("token") else {}
    if status.get("clientCertificateData") and status.get("clientKeyData"):
        fields["client-certificate-data"] = _base64(status["clientCertificateData"].encode())
        fields["client-key-data"] = _base64(status["clientKeyData"].encode())
    if not fields:
        raise ConfigError(f"the plugin {name} gave neither a token nor a certificate")
    return fields


def _cluster_info(cluster: Json, source: str) -> Json:
    """Describe the cluster for a plugin that asks with `provideClusterInfo`."""
    info = {key: value for key, value in cluster.items() if key != "extensions"}
    if file := info.pop("certificate-authority", None):
        info["certificate-authority-data"] = _base64(_read(_beside(source, file)))
    for each in cluster.get("extensions") or ():
        if each["name"] == "client.authentication.k8s.io/exec":
            info["config"] = each["extension"]
    return info


def _beside(file: str, path: str) -> str:
    """Resolve a path against the directory that a file is in."""
    return os.path.join(os.path.dirname(os.path.abspath(file)), path)


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
