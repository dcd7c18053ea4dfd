"""Run a kubeconfig's exec plugin, which prints a token or a client certificate."""

import asyncio
import base64
import contextlib
import math
import os
import shutil
import sys
from dataclasses import dataclass, field
from datetime import datetime

import orjson
import yaml

from applygate.kube.auth import kuberc
from applygate.kube.auth.kubeconfig import ConfigEntry
from applygate.kube.errors import ConfigError
from applygate.model.objects import Json, dig

_SECONDS = 120  # long enough for a login in a browser


@dataclass(frozen=True)
class Credential:
    """A token or a client certificate, and when it expires."""

    authorization: str | None = field(default=None, repr=False)  # the value of the Authorization header
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    expires: float = math.inf  # in seconds since the epoch


async def run(user: ConfigEntry, cluster: ConfigEntry) -> Credential:
    """Run the user's exec plugin, and return its credential. An interactive plugin gets the terminal."""
    plugin = user.fields["exec"]
    if not (name := dig(plugin, "command")):
        raise ConfigError(f"the exec plugin of {user.name} has no command")
    interactive = _is_interactive(name, plugin.get("interactiveMode") or "IfAvailable")
    spec: Json = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    exec_info = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    env = os.environ | {each["name"]: str(each.get("value") or "") for each in plugin.get("env") or ()}
    command = user.path(name) if os.path.dirname(name) else name
    kuberc.check_plugin(command)
    try:
        # The plugin shares our standard error, where it may tell a person how to log in.
        process = await asyncio.create_subprocess_exec(
            shutil.which(command) or command,  # on Windows, this finds gcloud.cmd for gcloud
            *map(str, plugin.get("args") or ()),
            env=env | {"KUBERNETES_EXEC_INFO": orjson.dumps(exec_info).decode()},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        hint = plugin.get("installHint") or ""
        raise ConfigError(f"cannot run the plugin {name}: {error.strerror}. {hint}".strip()) from None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), None if interactive else _SECONDS)
    except TimeoutError:
        raise ConfigError(f"the plugin {name} did not answer in {_SECONDS} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        raise ConfigError(f"the plugin {name} exited with {process.returncode}")
    return _parse_exec_credential(name, output)


def _is_interactive(name: str, mode: str) -> bool:
    """Return whether the plugin gets our standard input, which is closed if the command has read from it."""
    if mode not in ("Never", "IfAvailable", "Always"):
        raise ConfigError(f"the interactiveMode of the plugin {name} is not Never, IfAvailable or Always")
    is_taken = sys.stdin is None or sys.stdin.closed
    is_free = not is_taken and sys.stdin.isatty()
    if mode == "Always" and not is_free:
        why = "is taken by the command" if is_taken else "is not a terminal"
        raise ConfigError(f"the plugin {name} has interactiveMode Always, but standard input {why}")
    return is_free and mode != "Never"


def _parse_exec_credential(name: str, output: bytes) -> Credential:
    try:
        try:
            answer = orjson.loads(output)
        except orjson.JSONDecodeError:  # kubectl takes YAML too
            answer = yaml.load(output, yaml.CBaseLoader)
    except yaml.YAMLError:
        raise ConfigError(f"the plugin {name} did not print an ExecCredential") from None
    token, certificate, key, expiry = (
        str(dig(answer, "status", each) or "")
        for each in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
    )
    if bool(certificate) != bool(key):
        raise ConfigError(f"the plugin {name} gave only one of a certificate and its key")
    if not token and not certificate:
        raise ConfigError(f"the plugin {name} gave neither a token nor a certificate")
    try:
        expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    except ValueError:
        raise ConfigError(f"the plugin {name} gave an expirationTimestamp that is not a time") from None
    return Credential(
        f"Bearer {token.strip()}" if token else None, certificate.encode(), key.encode(), expires
    )


def _cluster_info(cluster: ConfigEntry) -> Json:
    """Describe the cluster for a plugin that asks with `provideClusterInfo`."""
    info = {key: value for key, value in cluster.fields.items() if key != "extensions"}
    if info.pop("certificate-authority", None):
        authority = cluster.content("certificate-authority")
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for each in cluster.fields.get("extensions") or ():
        if each["name"] == "client.authentication.k8s.io/exec":
            info["config"] = each["extension"]
    return info
