"""Log in with a kubeconfig's `auth-provider: oidc`, and renew the ID token when it has expired.

An issuer may accept a refresh token only once. So the new tokens are saved in the kubeconfig, where kubectl
finds them, and no refresh token is used unless that file can be written.
"""

import asyncio
import base64
import contextlib
import errno
import json
import os
import shutil
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import cast
from urllib.parse import quote_plus, urlencode

import orjson
import yaml

from applygate.kube.auth import kubeconfig
from applygate.kube.auth.exec_plugin import Credential
from applygate.kube.auth.kubeconfig import ConfigEntry
from applygate.kube.errors import ConfigError
from applygate.kube.http import proxies, tls, transport
from applygate.model.objects import Json, dig

_SKEW_SECONDS = 10  # a token counts as expired this much earlier, since clocks differ
_TIMEOUT = transport.Timeout(total=10)

_ABANDONED_SECONDS = 35  # longer than the requests that are made while the lock is held
_TEXT = "tag:yaml.org,2002:str"


async def log_in(user: ConfigEntry) -> Credential:
    """Return the user's ID token, after renewing it if need be."""
    if valid := _unexpired(_settings(user)):
        return valid
    async with _locked(user.file) as update:
        # Another command may have renewed it while we waited for the lock.
        user = kubeconfig.find([(user.file, kubeconfig.read(user.file))], "user", user.name) or user
        settings = _settings(user)
        if valid := _unexpired(settings):
            return valid
        tokens = await _renew(settings)
        if tokens:
            update.save_tokens(user.name, tokens)
    if "id-token" not in tokens:
        raise ConfigError(f"the OIDC issuer of {user.name} gave no id_token; log in again with scope openid")
    return _credential(tokens["id-token"])


def _settings(user: ConfigEntry) -> ConfigEntry:
    return user._replace(fields=dig(user.fields, "auth-provider", "config") or {})


def _unexpired(settings: ConfigEntry) -> Credential | None:
    credential = _credential(token) if (token := settings.text("id-token")) else None
    return credential if credential and credential.expires > time.time() else None


def _credential(token: str) -> Credential:
    """Make a Credential of an ID token, with its expiry. The API server checks the signature."""
    try:
        _, claims, _ = token.split(".")
        expires = float(dig(orjson.loads(base64.urlsafe_b64decode(claims + "==")), "exp") or 0)
    except (ValueError, TypeError):
        raise ConfigError("the OIDC id-token is not a JWT") from None
    return Credential(f"Bearer {token}", expires=expires - _SKEW_SECONDS)


async def _renew(settings: ConfigEntry) -> dict[str, str]:
    """Exchange the refresh token for new tokens, and return them under their kubeconfig field names."""
    for field in ("idp-issuer-url", "client-id", "refresh-token"):
        if not settings.text(field):
            raise ConfigError(
                f"the OIDC login of {settings.name} has expired, and has no {field} to renew it"
            )
    issuer = settings.text("idp-issuer-url").rstrip("/")
    code, answer = await _call_issuer(settings, f"{issuer}/.well-known/openid-configuration")
    if not (endpoint := answer.get("token_endpoint")):
        raise ConfigError(f"the OIDC issuer {issuer} names no token_endpoint (HTTP {code})")
    client = settings.text("client-id")
    secret = settings.text("client-secret")
    form = {"grant_type": "refresh_token", "refresh_token": settings.text("refresh-token")}
    # Some issuers want the client's name in a header and others in the form, so kubectl tries both.
    basic = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    code, answer = await _call_issuer(settings, endpoint, form, [("Authorization", f"Basic {basic}")])
    if code != 200:
        form["client_id"] = client
        if secret:
            form["client_secret"] = secret
        code, answer = await _call_issuer(settings, endpoint, form)
    if code != 200:
        why = answer.get("error") or f"HTTP {code}"  # its longer description may quote the token
        raise ConfigError(f"the OIDC issuer {issuer} did not renew the login ({why}); log in again")
    names = {"id_token": "id-token", "refresh_token": "refresh-token"}
    return {ours: str(answer[theirs]) for theirs, ours in names.items() if answer.get(theirs)}


async def _call_issuer(
    settings: ConfigEntry,
    url: str,
    form: dict[str, str] | None = None,
    headers: Sequence[tuple[str, str]] = (),
) -> tuple[int, Json]:
    """Send the issuer a GET, or a POST if there is a form. Return the status code and any JSON body."""
    from applygate.kube.http.aiohttp_transport import AiohttpTransport  # slow to import

    trust = tls.context(tls.Settings(settings.content("idp-certificate-authority")))
    route = transport.Route(trust, None, proxies.choose(url))
    headers = [*headers, ("Accept", "application/json")]
    if form:
        headers.append(("Content-Type", "application/x-www-form-urlencoded"))
    method, data = ("POST", urlencode(form).encode()) if form else ("GET", None)
    request = transport.HttpRequest(method, url, headers, data, _TIMEOUT, follows_redirects=not form)
    try:
        async with contextlib.aclosing(AiohttpTransport()) as sender, sender.open(route, request) as response:
            code = response.status
            raw = await response.read()
    except transport.NoReply as lost:
        raise ConfigError(f"no reply from the OIDC issuer: {lost}") from None
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(answer := orjson.loads(raw), dict):
            return code, answer
    return code, {}


class _KubeconfigUpdate:
    """An atomic replacement of one kubeconfig, so that a reader never sees half a file.

    The new content is written to a draft file, which is also the lock.
    """

    def __init__(self, path: str) -> None:
        self._file = Path(os.path.realpath(path))  # a symlink stays a symlink
        self._draft = self._file.with_name(f".{self._file.name}.applygate")
        self._is_held = False

    def try_to_lock(self) -> bool:
        """Create the draft, and return False if another command has.

        Remove a draft that a killed command left.
        """
        try:
            os.close(os.open(self._file, os.O_WRONLY))  # a read-only file is not to be replaced
            self._draft.touch(mode=0o600, exist_ok=False)
            self._is_held = True
        except FileExistsError:
            with contextlib.suppress(FileNotFoundError):
                if abs(time.time() - self._draft.stat().st_mtime) > _ABANDONED_SECONDS:
                    self._draft.unlink()
        except OSError as error:
            raise ConfigError(f"cannot save a renewed login in {self._file}: {error.strerror}") from None
        return self._is_held

    def unlock(self) -> None:
        if self._is_held:
            self._is_held = False
            self._draft.unlink(missing_ok=True)

    def save_tokens(self, user: str, tokens: Mapping[str, str]) -> None:
        """Set fields of a user's auth-provider. The file keeps its mode, its owner and all other values."""
        content = _with_tokens(kubeconfig.decode(self._file.read_bytes()), user, tokens).encode()
        with self._draft.open("wb") as draft:
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
        if sys.platform != "win32":
            old = self._file.stat()
            with contextlib.suppress(PermissionError):  # only root can, and only root needs to
                os.chown(self._draft, old.st_uid, old.st_gid)
        shutil.copymode(self._file, self._draft)
        try:
            self._draft.replace(self._file)
            self._is_held = False
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            self._file.write_bytes(content)  # a file that is mounted into a container cannot be replaced


@contextlib.asynccontextmanager
async def _locked(path: str) -> AsyncIterator[_KubeconfigUpdate]:
    """Lock a kubeconfig against other applygate commands. Raises ConfigError if it cannot be written."""
    update = _KubeconfigUpdate(path)
    while not update.try_to_lock():
        await asyncio.sleep(0.05)
    try:
        yield update
    finally:
        update.unlock()


def _with_tokens(text: str, user: str, tokens: Mapping[str, str]) -> str:
    """Return a kubeconfig's text with the tokens set. JSON stays JSON."""
    with contextlib.suppress(json.JSONDecodeError):
        config = json.loads(text)
        entry = next(each for each in config["users"] if each.get("name") == user)
        entry["user"]["auth-provider"]["config"].update(tokens)
        return json.dumps(config, indent=2) + "\n"
    # Edit YAML nodes and not values, since nodes keep their quotes: kubectl would read a bare `y` as true.
    root = cast(yaml.MappingNode, yaml.compose(text, yaml.SafeLoader))
    node = next(each for each in _field(root, "users").value if _field(each, "name").value == user)
    for key in ("user", "auth-provider", "config"):
        node = _field(node, key)
    node.value = [pair for pair in node.value if pair[0].value not in tokens]
    node.value += [
        (yaml.ScalarNode(_TEXT, key), yaml.ScalarNode(_TEXT, token, style='"'))
        for key, token in tokens.items()
    ]
    return str(yaml.serialize(root, width=sys.maxsize, allow_unicode=True))


def _field(mapping: yaml.MappingNode, name: str) -> yaml.MappingNode:
    yaml.SafeLoader("").flatten_mapping(mapping)  # resolves `<<` keys
    found: yaml.MappingNode = {key.value: value for key, value in mapping.value}[name]
    return found
