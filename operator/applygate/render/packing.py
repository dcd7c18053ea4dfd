"""Pack objects into a ManifestSet and its ConfigMaps and Secrets, each small enough for `kubectl apply`.

The same input gives the same output. Secrets go into Secrets, and nowhere else.
"""

import base64
import re
import zlib
from collections.abc import Iterator, Sequence

import orjson

from applygate.model import objects
from applygate.model.objects import Json
from applygate.render import limits, parts, writing
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Manifest

# Client-side apply copies each object, as JSON, into an annotation of at most 256 KiB. Base64 adds a third.
_INLINE_BYTES = 128 * 1024
_PART_BYTES = 188 * 1024
_SERVER_SIDE_PART_BYTES = 1000 * 1024  # a ConfigMap holds 1 MiB

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"


def pack(metadata: Json, spec: Json, manifests: Sequence[Manifest], server_side: bool) -> list[Json]:
    """Return the ConfigMaps and Secrets that hold the manifests, and then the ManifestSet itself.

    With `server_side`, a part may be too large for client-side apply. Two manifests may have the same name.
    """
    name = metadata["name"]
    namespace = metadata.get("namespace")
    _check_name("the set's name", name, _SUBDOMAIN, 253)
    _check_name("the namespace", namespace, _LABEL, 63)
    _check_name("the service account", spec.get("serviceAccountName"), _SUBDOMAIN, 253)
    if not manifests:
        raise RenderError("the input holds no objects; an empty set would prune everything")
    for manifest in manifests:
        id_ = objects.identify(manifest.body)
        if id_.group_kind in (("", "ConfigMap"), objects.SECRET) and parts.is_part(name, id_.kind, id_.name):
            raise RenderError(f"{manifest.origin}: {id_} would overwrite a source of the set; rename it")

    secrets = [manifest for manifest in manifests if _is_secret(manifest)]
    others = [manifest for manifest in manifests if not _is_secret(manifest)]
    inline = _inline(others)
    room = _SERVER_SIDE_PART_BYTES if server_side else _PART_BYTES
    where = {"namespace": namespace} if namespace else {}
    holders = []
    references = []
    for kind, field, members in (
        ("ConfigMap", "binaryData", [] if inline else others),
        ("Secret", "data", secrets),
    ):
        contents = list(_split_into_parts(members, room))
        part_digests = [parts.source_digest([part]) for part in contents]
        mark = parts.mark(spec.get("revision"), inline, part_digests)
        marks = {"labels": {parts.LABEL: parts.short_name(name)}, "annotations": {parts.PACKED_FOR: mark}}
        for number, (part, digest) in enumerate(zip(contents, part_digests, strict=True), 1):
            holder = parts.name_of(name, kind, number)
            body = {"apiVersion": "v1", "kind": kind, "metadata": {"name": holder, **where, **marks}}
            holders.append(body | {field: {parts.KEY: base64.b64encode(part).decode()}})
            references.append({"kind": kind, "name": holder, "key": parts.KEY, "digest": digest})

    sources = {"manifestsFrom": [*references, *spec.get("manifestsFrom", ())], "manifestsYaml": inline}
    rest = {field: value for field, value in spec.items() if field not in sources}
    manifest_set = {
        "apiVersion": "applygate.dev/v1alpha1",
        "kind": "ManifestSet",
        "metadata": metadata,
        "spec": {field: value for field, value in (rest | sources).items() if value not in (None, "", [])},
    }
    return [*holders, manifest_set]


def _is_secret(manifest: Manifest) -> bool:
    # Searching the text first avoids a walk through large CRDs.
    return manifest.secret or (
        b'"kind":"Secret"' in orjson.dumps(manifest.body) and _holds_secret(manifest.body)
    )


def _holds_secret(value: object) -> bool:
    """Return whether a value is a Secret or has one inside, such as in an inner ManifestSet's `manifests`."""
    if isinstance(value, list):
        return any(map(_holds_secret, value))
    if not isinstance(value, dict):
        return False
    if (value.get("apiVersion"), value.get("kind")) == ("v1", "Secret") and "metadata" in value:
        return True
    return any(map(_holds_secret, value.values()))


def _inline(manifests: Sequence[Manifest]) -> str:
    """Write a small bundle as YAML, so that it stays readable in the set itself.

    Return "" if it is too large.
    """
    bodies = [manifest.body for manifest in manifests]
    if len(orjson.dumps(bodies)) > _INLINE_BYTES:
        return ""
    text = writing.to_yaml(bodies)
    escaped = 5 * sum(map(text.count, "<>&"))  # kubectl writes each as \uXXXX
    return text if len(orjson.dumps(text)) + escaped <= _INLINE_BYTES else ""


def _split_into_parts(manifests: Sequence[Manifest], room: int) -> Iterator[bytes]:
    """Yield parts of at most `room` bytes: gzipped JSON, one object on each line, in order.

    Each part is filled before the next begins.
    """
    zipper = _compressor()
    begun = b""
    unzipped = 0
    part = b""
    for manifest in manifests:
        line = orjson.dumps(manifest.body, option=orjson.OPT_APPEND_NEWLINE)
        while True:
            begun += zipper.compress(line)
            unzipped += len(line)
            with_line = begun + zipper.copy().flush()
            # Below GZIP_FLOOR, a part cannot exceed the reader's limit on the compression ratio.
            if len(with_line) <= room and unzipped <= limits.GZIP_FLOOR:
                break
            if not part:
                raise _too_large(manifest, len(with_line), unzipped)
            yield part
            zipper = _compressor()
            begun = b""
            unzipped = 0
            part = b""
        part = with_line
    if part:
        yield part


def _compressor() -> "zlib._Compress":
    return zlib.compressobj(wbits=16 + zlib.MAX_WBITS)  # gzip, with no timestamp


def _too_large(manifest: Manifest, zipped: int, unzipped: int) -> TooLarge:
    what = "this object" if manifest.secret else objects.identify(manifest.body)
    problem = f"{manifest.origin}: {what} alone is {zipped >> 10} KiB gzipped ({unzipped >> 10} KiB as JSON)"
    if zipped > _SERVER_SIDE_PART_BYTES or unzipped > limits.GZIP_FLOOR:
        return TooLarge(f"{problem}, more than a ConfigMap or Secret can carry; make the object smaller")
    return TooLarge(
        f"{problem}, and client-side `kubectl apply` cannot carry more than {_PART_BYTES >> 10} KiB in one "
        "part; pack with --server-side, and send it with `kubectl apply --server-side`"
    )


def _check_name(what: str, name: str | None, pattern: str, longest: int) -> None:
    if name is not None and (len(name) > longest or not re.fullmatch(pattern, name)):
        raise RenderError(
            f"{what}, {name!r}, is not a Kubernetes name: at most {longest} lower-case letters, digits and "
            "dashes, with no dash at either end"
        )
