"""Keeping secrets out of a diff, while it still shows which key changed."""

import functools
import re
import secrets
from collections.abc import Callable
from typing import Any

from applygate.kube.access import Account
from applygate.model import manifestset, objects, text
from applygate.model.objects import Json, ObjectId
from applygate.plan import sources
from applygate.render import reading
from applygate.render.errors import RenderError

_SECRET_IN_TEXT = re.compile(r"""(?<![\w-])kind["']?\s*:\s*["']?Secret\b""")
_VALUES_IN_TEXT = re.compile(r"""\b(data|stringData)["']?\s*:""")


class Masks:
    """Replaces secret values by tokens, the same for the same value, so that texts compare as they would."""

    def __init__(self) -> None:
        self._prefix = f"mask{secrets.token_hex(8)}x"
        self._tokens: dict[str, str] = {}

    def hide(self, body: Json, whole: bool) -> Json:
        """A copy with tokens for its secrets. With `whole`, only the keys and the identity are left."""
        hidden: Json = self._all(body) if whole else self._secrets(body)
        identity = {key: body["metadata"][key] for key in ("name", "namespace") if key in body["metadata"]}
        kind = {key: body[key] for key in ("apiVersion", "kind")}
        return hidden | kind | {"metadata": hidden["metadata"] | identity}

    def finish(self, line: str, remark: str = "") -> str:
        """A line of the diff with the mask, and this remark, in place of each token."""
        return re.sub(rf"{self._prefix}\d+", text.MASK + remark, line)

    def _all(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._all(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._all(item) for item in value]
        return self._tokens.setdefault(repr(value), f"{self._prefix}{len(self._tokens)}")

    def _secrets(self, value: Any) -> Any:
        """Hide each Secret in a value, also one inside another object, such as an inner set, or in text."""
        if isinstance(value, list):
            return [self._secrets(item) for item in value]
        if isinstance(value, str) and _SECRET_IN_TEXT.search(value) and _VALUES_IN_TEXT.search(value):
            return self._all(value)
        if not isinstance(value, dict):
            return value
        metadata = value.get("metadata")
        if (value.get("apiVersion"), value.get("kind")) != ("v1", "Secret") or not isinstance(metadata, dict):
            return {key: self._secrets(item) for key, item in value.items()}
        plain = {key: value[key] for key in ("apiVersion", "kind", "type", "immutable") if key in value}
        # Not its annotations: several deploy tools keep a copy of the whole object there.
        shown = {key: metadata[key] for key in ("name", "namespace", "labels") if key in metadata}
        return self._all(value) | plain | {"metadata": self._all(metadata) | shown}


async def from_secret_sources(account: Account, live_set: Json) -> Callable[[ObjectId], bool]:
    """Which live objects may hold a Secret source's text, wherever the new spec takes them from."""
    listed = objects.dig(live_set, "spec", "manifestsFrom") or ()
    references = [manifestset.Source.model_validate(each) for each in listed if each["kind"] == "Secret"]
    lookup = functools.partial(sources.get, account, objects.dig(live_set, "metadata", "namespace"))
    try:
        manifests = reading.read([], await sources.collect(references, lookup))
    except (sources.NotReady, RenderError):
        return lambda id_: True
    found = {(each.body["kind"], each.body["metadata"]["name"]) for each in manifests}
    return lambda id_: (id_.kind, id_.name) in found
