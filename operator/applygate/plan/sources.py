"""The text behind `manifestsFrom`."""

import base64
from collections.abc import Awaitable, Callable, Mapping, Sequence

from applygate.kube import access, resources
from applygate.kube.errors import ApiError
from applygate.model import manifestset, objects, text
from applygate.model.objects import Json
from applygate.render import digests, limits, parts
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Source

RESOURCES = {"ConfigMap": resources.CONFIG_MAPS, "Secret": resources.SECRETS}


class NotReady(Exception):
    """A source is missing, lacks its key, has another digest, or may not be read."""

    def __init__(self, message: str, watchable: bool = True) -> None:
        super().__init__(message)
        self.watchable = watchable  # otherwise no event will say that it is mended


class Differs(NotReady):
    """A pinned source has other content than its digest names."""

    def __init__(self, name: str, packed_for: str | None) -> None:
        # Without the digest itself: more people read Events than may test a guess against it.
        super().__init__(f"waiting for {name} to have the digest that the spec names; its content differs")
        self.packed_for = packed_for  # its mark, if `pack` has written it


def marks_of(set_name: str, spec: manifestset.Spec) -> list[str]:
    """The marks that `pack` has given the parts of this spec."""
    own = [each for each in spec.manifests_from if parts.is_part(set_name, each.kind, each.name)]
    by_kind = ([each.digest for each in own if each.kind == kind] for kind in RESOURCES)
    return [parts.mark(spec.revision, spec.manifests_yaml, each) for each in by_kind if each]


def is_half_sent(error: Exception, set_name: str, spec: manifestset.Spec) -> bool:
    """Whether a part is that of another release, and no source can have changed what this spec means."""
    if not isinstance(error, Differs) or not all(each.digest for each in spec.manifests_from):
        return False
    own = marks_of(set_name, spec)
    return bool(own and error.packed_for) and error.packed_for not in own


async def get(account: access.Account, namespace: str, reference: manifestset.Source) -> Json | None:
    """Read a source's ConfigMap or Secret, if it exists. Raises NotReady if the account may not."""
    resource = RESOURCES[reference.kind]
    try:
        return await account.get(resource, namespace, reference.name)
    except ApiError as error:
        if error.code != 403:
            raise
        raise NotReady(access.advice(account, error, "get", resource, namespace), watchable=False) from None


async def collect(
    references: Sequence[manifestset.Source], lookup: Callable[[manifestset.Source], Awaitable[Json | None]]
) -> list[Source]:
    """The text of all sources in their order, with `lookup` finding each. Raises NotReady or TooLarge."""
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
    """The sizes of the keys of each pinned source that has several, by its digest.

    Raises RenderError if they are not the `known` ones, from the last render. The text alone does not always
    show a new cut: a field at the end of one file could as well begin the next.
    """
    pinned: list[tuple[str, list[bytes]]] = []
    for source in fetched:
        if not source.continues:
            pinned.append((source.name, []))
        pinned[-1][1].append(source.content.encode() if isinstance(source.content, str) else source.content)
    sizes = {}
    for name, contents in pinned:
        if len(contents) > 1:
            digest = digests.source_digest(contents)
            sizes[digest] = [len(each) for each in contents if each]
            if known.get(digest, sizes[digest]) != sizes[digest]:
                raise RenderError(
                    f"{name}: this pinned source has been cut into other keys. "
                    "Undo that, or list each with its own key and digest"
                )
    return sizes


def _select(reference: manifestset.Source, body: Json | None) -> list[Source]:
    """The keys of one source that the reference names, checked against its digest."""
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
    if reference.digest and digests.source_digest([values[key] for key in keys]) != reference.digest:
        raise Differs(name, objects.annotations(body).get(parts.PACKED_FOR))
    if not keys:
        return [Source(name, b"", secret)]
    pinned = bool(reference.digest)
    return [Source(f"{name}, key {key}", values[key], secret, pinned and key != keys[0]) for key in keys]
