"""Read kubeconfig files, and merge them as kubectl does: the first file that has an entry wins."""

import base64
import binascii
import codecs
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import yaml

from applygate.kube.errors import ConfigError
from applygate.model.objects import Json, dig

_POD_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"


class ConfigEntry(NamedTuple):
    """One cluster, user or context of a kubeconfig, and the file that holds it."""

    name: str
    fields: Json
    file: str

    def text(self, field: str) -> str:
        """Return a field as text, which is empty if it is not set."""
        value = self.fields.get(field)
        return "" if value is None else str(value)

    def path(self, relative: str) -> str:
        """Resolve a path against the folder of the entry's file."""
        return os.path.join(os.path.dirname(os.path.abspath(self.file)), relative)

    def content(self, field: str) -> bytes:
        """Return the decoded `FIELD-data`, or else the content of the file that `FIELD` names, if any."""
        if data := self.text(f"{field}-data"):
            try:
                return base64.b64decode(data)
            except (binascii.Error, ValueError):
                raise ConfigError(f"{field}-data of {self.name} is not base64") from None
        if not (name := self.text(field)):
            return b""
        try:
            with open(self.path(name), "rb") as file:
                return file.read()
        except OSError as error:
            # People paste a key or a token into the field for its path, so a long path is not shown.
            shown = f" at {self.path(name)}" if len(name) < 100 else ""
            raise ConfigError(f"cannot read {field} of {self.name}{shown}: {error.strerror}") from None


class KubeContext(NamedTuple):
    """A kubeconfig context, with its cluster and its user looked up."""

    name: str  # empty for a Pod's own service account
    cluster: ConfigEntry
    user: ConfigEntry
    namespace: str


def choose(paths: str | None, name: str | None) -> KubeContext:
    """Find the named context, or the current one. `paths` is a list of files, written like $KUBECONFIG.

    `paths` defaults to $KUBECONFIG, and then to ~/.kube/config. If those name no context, use the service
    account of the Pod that this process runs in.
    """
    listed = paths or os.environ.get("KUBECONFIG") or os.path.expanduser(os.path.join("~", ".kube", "config"))
    names = [listed] if os.path.exists(listed) else listed.split(os.pathsep)
    files = {each: read(each) for each in dict.fromkeys(names) if os.path.exists(each)}
    name = name or next(filter(None, (each.get("current-context") for each in files.values())), None)
    if not name and not paths and "KUBERNETES_SERVICE_HOST" in os.environ and os.path.exists(_POD_TOKEN):
        return _pod_context()
    if not files:
        raise ConfigError(f"there is no kubeconfig at {listed}")
    if not name:
        raise ConfigError(f"{listed} has no current context")
    context = find(files.items(), "context", str(name))
    if context is None:
        raise ConfigError(f"{listed} has no context {name}")
    cluster = find(files.items(), "cluster", context.text("cluster"))
    if cluster is None or not cluster.text("server"):
        raise ConfigError(f"the context {name} has no cluster with a server")
    user = find(files.items(), "user", context.text("user"))
    if user is None and cluster.text("server").startswith("https:"):
        raise ConfigError(f"the context {name} has no user")
    return KubeContext(context.name, cluster, user or ConfigEntry("", {}, ""), context.text("namespace"))


def read(path: str) -> Json:
    """Parse one kubeconfig file. An empty file has no entries."""
    try:
        with open(path, "rb") as file:
            config: Any = yaml.load(decode(file.read()), yaml.CSafeLoader)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError):  # The error quotes the line, which may hold a token.
        raise ConfigError("the kubeconfig is not valid YAML") from None
    if not isinstance(config, dict | None):
        raise ConfigError(f"{path} is not a kubeconfig")
    return config or {}


def decode(content: bytes) -> str:
    """Decode UTF-8, or UTF-16 as PowerShell saves it, and drop any byte order mark."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig")


def find(files: Iterable[tuple[str, Json]], kind: str, name: str) -> ConfigEntry | None:
    """Return the first `cluster`, `user` or `context` of this name, given each file's path and content."""
    for path, config in files:
        entries = config.get(f"{kind}s") or []
        if not isinstance(entries, list):
            raise ConfigError(f"{path}: {kind}s is not a list")
        for each in entries:
            if str(dig(each, "name")) == name:
                if not isinstance(fields := each.get(kind) or {}, dict):
                    raise ConfigError(f"{path}: the {kind} {name} is not a map")
                return ConfigEntry(name, fields, path)
    return None


def _pod_context() -> KubeContext:
    """Describe the service account that the kubelet has mounted, as a kubeconfig would."""
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    fields = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": "ca.crt",
        "tokenFile": "token",
        "namespace": "namespace",
    }
    pod = ConfigEntry("the Pod's service account", fields, _POD_TOKEN)
    return KubeContext(
        "", pod, pod, os.environ.get("POD_NAMESPACE") or pod.content("namespace").decode().strip()
    )
