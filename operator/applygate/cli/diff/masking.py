"""Keeps secrets out of a diff, while the diff still shows which key changed."""

import functools
import re
import secrets
from collections.abc import Callable
from typing import Any

from applygate.kube.access import Account
from applygate.model import manifestset, masking, objects
from applygate.model.objects import Json, ObjectId
from applygate.plan import sources
from applygate.render import reading
from applygate.render.errors import RenderError


class Masks:
    """Replaces secret values by tokens. Equal values get equal tokens, so the diff has the same lines."""

    def __init__(self, known: masking.Secrets | None = None) -> None:
        """`known` are the secrets of the objects that are to be compared."""
        self._known = known or masking.Secrets()
        self._prefix = f"mask{secrets.token_hex(8)}x"
        self._tokens: dict[str, str] = {}

    def hide(self, body: Json, whole: bool) -> Json:
        """Return a copy with tokens in place of secrets.

        With `whole`, only the keys and the identity are left.
        """
        hidden: Json = self._keys(masking.conceal(body, whole, self._token))
        return hidden

    def finish(self, line: str, remark: str = "") -> str:
        """Return a line of the diff with the mask, and a remark, in place of each token."""
        line = re.sub(rf"{self._prefix}\d+key", masking.MASK, line)
        return re.sub(rf"{self._prefix}\d+", masking.MASK + remark, line)

    def _token(self, value: Any) -> str:
        return self._tokens.setdefault(repr(value), f"{self._prefix}{len(self._tokens)}")

    def _keys(self, value: Any) -> Any:
        """Hide each key that really holds a value, such as `password:VALUE`."""
        if isinstance(value, list):
            return [self._keys(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            self._token(key) + "key" if self._known.is_mistyped(key) else key: self._keys(item)
            for key, item in value.items()
        }


async def from_secret_sources(account: Account, live_set: Json) -> Callable[[ObjectId], bool]:
    """Return a test of whether a live object came from a Secret source, wherever the new
    spec takes it from.
    """
    listed = objects.dig(live_set, "spec", "manifestsFrom") or ()
    references = [manifestset.Source.model_validate(each) for each in listed if each["kind"] == "Secret"]
    lookup = functools.partial(sources.get, account, objects.dig(live_set, "metadata", "namespace"))
    try:
        manifests = reading.read([], await sources.collect(references, lookup))
    except (sources.NotReady, RenderError):
        return lambda id_: True
    found = {(each.body["kind"], each.body["metadata"]["name"]) for each in manifests}
    return lambda id_: (id_.kind, id_.name) in found
