"""Logs in with a kubeconfig's `auth-provider: oidc`, and renews its ID token when that has expired.

An issuer may accept a refresh token only once. So the new tokens are saved where kubectl finds them, and none
is spent unless they can be.
"""

import base64
import contextlib
import time
from collections.abc import Sequence
from urllib.parse import quote_plus, urlencode

import orjson

from applygate.kube.auth import kubeconfig, kubeconfig_update
from applygate.kube.auth.exec_plugin import Issued
from applygate.kube.auth.kubeconfig import Entry
from applygate.kube.errors import ConfigError
from applygate.kube.http import proxies, tls, transport
from applygate.model.objects import Json, dig

_SKEW_SECONDS = 10  # a token counts as expired this much earlier, since clocks differ
_PATIENCE = transport.Patience(total=10)


async def log_in(user: Entry) -> Issued:
    """Return the user's ID token, after renewing it if need be."""
    if valid := _unexpired(_settings(user)):
        return valid
    async with kubeconfig_update.locked(user.file) as update:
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
    return _issued(tokens["id-token"])


def _settings(user: Entry) -> Entry:
    return user._replace(fields=dig(user.fields, "auth-provider", "config") or {})


def _unexpired(settings: Entry) -> Issued | None:
    issued = _issued(token) if (token := settings.text("id-token")) else None
    return issued if issued and issued.expires > time.time() else None


def _issued(token: str) -> Issued:
    """Read when an ID token expires. Its signature is for the API server to check."""
    try:
        _, claims, _ = token.split(".")
        expires = float(dig(orjson.loads(base64.urlsafe_b64decode(claims + "==")), "exp") or 0)
    except (ValueError, TypeError):
        raise ConfigError("the OIDC id-token is not a JWT") from None
    return Issued(f"Bearer {token}", expires=expires - _SKEW_SECONDS)


async def _renew(settings: Entry) -> dict[str, str]:
    """Spend the refresh token, and return the new tokens by their names in a kubeconfig."""
    for field in ("idp-issuer-url", "client-id", "refresh-token"):
        if not settings.text(field):
            raise ConfigError(
                f"the OIDC login of {settings.name} has expired, and has no {field} to renew it"
            )
    issuer = settings.text("idp-issuer-url").rstrip("/")
    code, answer = await _ask(settings, f"{issuer}/.well-known/openid-configuration")
    if not (endpoint := answer.get("token_endpoint")):
        raise ConfigError(f"the OIDC issuer {issuer} names no token_endpoint (HTTP {code})")
    client = settings.text("client-id")
    secret = settings.text("client-secret")
    form = {"grant_type": "refresh_token", "refresh_token": settings.text("refresh-token")}
    # Some issuers want the client's name in a header and others in the form, so kubectl tries both.
    basic = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    code, answer = await _ask(settings, endpoint, form, [("Authorization", f"Basic {basic}")])
    if code != 200:
        form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
        code, answer = await _ask(settings, endpoint, form)
    if code != 200:
        why = answer.get("error") or f"HTTP {code}"  # its longer description may quote the token
        raise ConfigError(f"the OIDC issuer {issuer} did not renew the login ({why}); log in again")
    names = {"id_token": "id-token", "refresh_token": "refresh-token"}
    return {ours: str(answer[theirs]) for theirs, ours in names.items() if answer.get(theirs)}


async def _ask(
    settings: Entry, url: str, form: dict[str, str] | None = None, headers: Sequence[tuple[str, str]] = ()
) -> tuple[int, Json]:
    """Get a URL of the issuer, or post a form to it. Return the status code, and the JSON if there is any."""
    trust = tls.context(tls.Settings(settings.content("idp-certificate-authority")))
    route = transport.Route(trust, None, proxies.choose(url))
    headers = [*headers, ("Accept", "application/json")]
    if form:
        headers.append(("Content-Type", "application/x-www-form-urlencoded"))
    method, data = ("POST", urlencode(form).encode()) if form else ("GET", None)
    request = transport.Request(method, url, headers, data, _PATIENCE, follows_redirects=not form)
    try:
        async with contextlib.aclosing(transport.pooled()) as sender, sender.open(route, request) as response:
            code = response.status
            raw = await response.read()
    except transport.NoReply as lost:
        raise ConfigError(f"no reply from the OIDC issuer: {lost}") from None
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(answer := orjson.loads(raw), dict):
            return code, answer
    return code, {}
