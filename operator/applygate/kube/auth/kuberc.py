"""Obey the policy on credential plugins in kubectl's preferences, the file kuberc."""

import os
import shutil

import yaml

from applygate.kube.auth import kubeconfig
from applygate.kube.errors import ConfigError
from applygate.model.objects import Json, dig


def check_plugin(command: str) -> None:
    """Raise ConfigError unless kuberc lets this program run. A policy that cannot be read allows nothing."""
    named = os.environ.get("KUBERC")
    path = named or os.path.expanduser(os.path.join("~", ".kube", "kuberc"))
    if named == "off" or os.environ.get("KUBECTL_KUBERC") == "false" or not (named or os.path.exists(path)):
        return
    preferences = _read(path)
    policy = preferences.get("credentialPluginPolicy") or "AllowAll"
    allowlist = preferences.get("credentialPluginAllowlist")
    if policy not in ("AllowAll", "DenyAll", "Allowlist"):
        raise ConfigError(f"{path}: credentialPluginPolicy is not AllowAll, DenyAll or Allowlist")
    if (policy == "Allowlist") != isinstance(allowlist, list):
        raise ConfigError(f"{path}: credentialPluginAllowlist and the policy Allowlist need each other")
    # kubectl 1.35 calls an entry's field `name`.
    allowed = (_located(str(dig(each, "command") or dig(each, "name") or "")) for each in allowlist or ())
    if policy != "AllowAll" and _located(command) not in allowed:
        raise ConfigError(f"the plugin {command} may not run: credentialPluginPolicy is {policy} in {path}")


def _located(command: str) -> str:
    return os.path.normpath(shutil.which(command) or command)


def _read(path: str) -> Json:
    """Return the file's first Preference."""
    try:
        with open(path, "rb") as file:
            documents = list(yaml.load_all(kubeconfig.decode(file.read()), yaml.CSafeLoader))
    except OSError as error:
        raise ConfigError(f"cannot read the kuberc {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError):
        raise ConfigError(f"the kuberc {path} is not valid YAML") from None
    return next((each for each in documents if dig(each, "kind") == "Preference"), {})
