"""Check an object's identity and metadata before it is sent to the server. No message quotes a value."""

import re
from typing import Any

from applygate.render import values
from applygate.render.errors import RenderError

_API_VERSION = re.compile(r"([a-z0-9][-a-z0-9.]{0,252}/)?[a-z0-9][-a-z0-9]{0,62}")
_KIND = re.compile(r"[A-Za-z][-A-Za-z0-9]{0,62}")
_NOT_A_SEGMENT = re.compile(r"[/%\x00-\x1f\x7f]|^\.\.?\Z")
_MAX_NAME = 1024  # most kinds stop at 253, but RBAC sets no limit


def check(body: Any, origin: str, secret: bool) -> None:
    """Raise RenderError unless the body has a usable apiVersion, kind, name, labels and annotations."""
    try:
        _check(body, secret)
    except ValueError as error:
        raise RenderError(f"{origin}: {error}") from None


def _check(body: Any, secret: bool) -> None:
    if not isinstance(body, dict):
        raise ValueError(f"expected a Kubernetes object, found {values.describe(body)}")
    if not _KIND.fullmatch(_require_text(body.get("kind"), "kind")):
        raise ValueError("kind must be one word of ASCII letters and digits, such as ConfigMap")
    if not _API_VERSION.fullmatch(_require_text(body.get("apiVersion"), "apiVersion")):
        raise ValueError("apiVersion must be VERSION or GROUP/VERSION in lower case, such as v1 or apps/v1")
    if body["apiVersion"].startswith("kustomize.config.k8s.io/"):
        raise ValueError("this is kustomize's own input; use the output of `kustomize build`")
    metadata = _require_map(body.get("metadata"), "metadata")
    if "items" in body and not metadata.get("name"):
        raise ValueError("metadata.name is missing; a list of objects has the kind List")
    if metadata.get("generateName") and not metadata.get("name"):
        raise ValueError("metadata.name is missing; only `apply` and `pack` make one from generateName")
    _require_url_segment(metadata.get("name"), "metadata.name")
    if metadata.get("namespace") not in (None, ""):
        _require_url_segment(metadata["namespace"], "metadata.namespace")
    for field in ("labels", "annotations"):
        for key, value in _require_map(metadata.get(field), f"metadata.{field}").items():
            if value is not None and not isinstance(value, str):
                which = f"a value in metadata.{field}" if secret else f"metadata.{field}[{key[:320]!r}]"
                raise ValueError(f"{which} is {values.describe(value)}, not text; quote it")


def _require_map(value: Any, field: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ValueError(f"{field} is {values.describe(value)}, not a map")
    return value or {}


def _require_text(value: Any, field: str) -> str:
    if value is None or value == "":
        raise ValueError(f"{field} is missing")
    if not isinstance(value, str):
        raise ValueError(f"{field} is {values.describe(value)}, not text; quote it")
    return value


def _require_url_segment(value: Any, field: str) -> None:
    if _NOT_A_SEGMENT.search(_require_text(value, field)):
        raise ValueError(f"{field} may not be '.' or '..', or contain '/', '%' or a control character")
    if len(value) > _MAX_NAME:
        raise ValueError(f"{field} is longer than {_MAX_NAME} characters")
