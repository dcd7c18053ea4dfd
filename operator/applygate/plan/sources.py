"""Reads the ConfigMaps and Secrets that `manifestsFrom` refers to."""

import base64
from collections.abc import Awaitable, Callable, Mapping, Sequence

from applygate.kube import access, resources
from applygate.kube.errors import ApiError
from applygate.model import manifestset, objects, text
from applygate.model.objects import Json
from applygate.render import limits, parts
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Source

RESOURCES = {"ConfigMap": resources.CONFIG_MAPS, "Secret": resources.SECRETS}


class NotReady(Exception):
    """A source is missing, lacks its key, has another digest, or may not be read."""

    def __init__(self, message: str, watchable: bool = True) -> None:
        super().__init__(message)
        self.watchable = watchable  # whether a watch event will report the fix


class Differs(NotReady):
    """A source's content does not match the digest in the spec."""

    def __init__(self, name: str, packed_for: str | None) -> None:
        # The actual digest is left out, since it would let a reader of Events test a guess at a Secret.
        super().__init__(f"waiting for {name} to have the digest that the spec names; its content differs")
        self.packed_for = packed_for  # the source's `packed-for` annotation, if `pack` wrote the source


def marks_of(set_name: str, spec: manifestset.Spec) -> list[str]:
    """Return the `packed-for` annotations that `pack` has given the sources of this spec."""
    own = [each for each in spec.manifests_from if parts.is_part(set_name, each.kind, each.name)]
    by_kind = ([each.digest for each in own if each.kind == kind] for kind in RESOURCES)
    return [parts.mark(spec.revision, spec.manifests_yaml, each) for each in by_kind if each]


def is_half_sent(error: Exception, set_name: str, spec: manifestset.Spec) -> bool:
    """Return whether the error only means that the next release's sources have arrived before its spec."""
    if not isinstance(error, Differs) or not all(each.digest for each in spec.manifests_from):
        return False
    own = marks_of(set_name, spec)
    return bool(own and error.packed_for) and error.packed_for not in own


async def get(account: access.Account, namespace: str, reference: manifestset.Source) -> Json | None:
    """Read a source's ConfigMap or Secret, if it exists. Raises NotReady if the account may not read it."""
    resource = RESOURCES[reference.kind]
    try:
        return await account.get(resource, namespace, reference.name)
    except ApiError as error:
        if error.code != 403:
            raise
        raise NotReady(
            access.explain_forbidden(account, error, "get", resource, namespace), watchable=False
        ) from None


def observed(reference: manifestset.Source, body: Json | None) -> Json:
    """Return a source's entry in `status.observedSources`. Unlike a hash, it says nothing about a Secret."""
    version = {"resourceVersion": body["metadata"]["resourceVersion"]} if body else {}
    return {"kind": reference.kind, "name": reference.name} | version


async def collect(
    references: Sequence[manifestset.Source], lookup: Callable[[manifestset.Source], Awaitable[Json | None]]
) -> list[Source]:
    """Return the contents of all sources in order, finding each by `lookup`. Raises NotReady or TooLarge."""
    sources: list[Source] = []
    size = 0
    for reference in references:
        found = _select(reference, await lookup(reference))
        size += sum(len(source.content) for source in found)
        if size > limits.MAX_BYTES:
            raise TooLarge(f"the sources hold more than {limits.MAX_BYTES >> 20} MiB")
        sources += found
    return sources


def key_sizes(fetched: Sequence[Source], known: Mapping[str, list[int]]) -> dict[str, list[int]]:
    """Return the sizes of the keys of each source that has a digest and several keys, by its digest.

    Raises RenderError if the sizes differ from the `known` sizes of the last render. The digest covers only
    the joined text, and moving a field from the end of one key to the start of the next can change the
    objects.
    """
    pinned: list[tuple[str, list[bytes]]] = []
    for source in fetched:
        if not source.continues:
            pinned.append((source.name, []))
        pinned[-1][1].append(source.content.encode() if isinstance(source.content, str) else source.content)
    sizes = {}
    for name, contents in pinned:
        if len(contents) > 1:
            digest = parts.source_digest(contents)
            sizes[digest] = [len(each) for each in contents if each]
            if known.get(digest, sizes[digest]) != sizes[digest]:
                raise RenderError(
                    f"{name}: this pinned source has been cut into other keys. "
                    "Undo that, or list each with its own key and digest"
                )
    return sizes


def _select(reference: manifestset.Source, body: Json | None) -> list[Source]:
    """Return the keys of one source that the reference names, after checking the digest."""
    name = f"{reference.kind} {reference.name}"
    secret = reference.kind == "Secret"
    if body is None:
        raise NotReady(f"waiting for {name} to be created")
    plain, encoded = ("stringData", "data") if secret else ("data", "binaryData")
    values = {key: base64.b64decode(value) for key, value in (body.get(encoded) or {}).items()}
    values |= {key: value.encode() for key, value in (body.get(plain) or {}).items()}
    if reference.key is not None and reference.key not in values:
        there = text.some(sorted(values), 5, ", ") or "none"
        raise NotReady(f"waiting for {name} to have the key {reference.key}; it has {there}")
    keys = sorted(values) if reference.key is None else [reference.key]
    if reference.digest and parts.source_digest([values[key] for key in keys]) != reference.digest:
        raise Differs(name, objects.annotations(body).get(parts.PACKED_FOR))
    if not keys:
        return [Source(name, b"", secret)]
    pinned = bool(reference.digest)
    return [Source(f"{name}, key {key}", values[key], secret, pinned and key != keys[0]) for key in keys]
