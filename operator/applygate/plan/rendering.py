"""A spec and its sources to placed objects, asking the cluster for scopes and merge keys."""

import asyncio
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson

from applygate.kube.catalog import Catalog
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import manifestset, objects
from applygate.model.objects import ObjectId, dig
from applygate.plan import hooks, other_tools, releases
from applygate.render import patching, placing, reading
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Manifest, Source
from applygate.workers import pool

T = TypeVar("T")
MEMORY = 1536 << 20  # of a worker that renders
_SECONDS = 120.0
# Plain text below this size takes less time to read than a worker takes to start.
_SMALL_BYTES = 256 << 10
_MAY_EXPAND = re.compile(rb"^\x1f\x8b|^\xff\xfe|^\xfe\xff|(?<![&\w])&[\w-]")  # gzip, UTF-16, an anchor


@dataclass(frozen=True)
class Rendered:
    """A release's objects after patches and with their namespaces, but without our marks."""

    manifests: list[Manifest]
    digest: str  # of the revision and the objects: it names the release
    plurals: dict[tuple[str, str], str]  # the resource name of each group and kind that is known
    unresolved: frozenset[tuple[str, str]]  # apiVersion and kind, where the scope is a guess
    warnings: list[str]
    left_out: frozenset[ObjectId] = frozenset()  # what other tools' marks keep out of `manifests`
    delete_hooks: Sequence[Manifest] = ()  # those among them that are no other hook are not in `manifests`


async def render(
    catalog: Catalog,
    workers: pool.Pool,
    spec: manifestset.Spec,
    namespace: str,
    fetched: Sequence[Source],
    cluster_scoped: Collection[tuple[str, str]] = (),
) -> Rendered:
    """Read, patch and place a spec's objects. Large or risky input is handled in a worker.

    `cluster_scoped` are the kinds last known to be so, for when their API is down.
    """
    sources = [Source("manifestsYaml", spec.manifests_yaml)] if spec.manifests_yaml else []
    inline = len(orjson.dumps(spec.manifests)) + len((spec.manifests_yaml or "").encode())
    if inline > manifestset.INLINE_BYTES:
        limit = manifestset.INLINE_BYTES >> 10
        raise TooLarge(
            f"the inline manifests take {inline >> 10} KiB, over {limit} KiB. Use `applygate pack`"
        )
    sources += fetched
    contents = [each.content.encode() if isinstance(each.content, str) else each.content for each in sources]
    light = sum(map(len, contents)) < _SMALL_BYTES and not any(map(_MAY_EXPAND.search, contents))
    if light:
        manifests = reading.read(spec.manifests, sources)
    else:
        manifests = await _in_worker(workers, reading.read, spec.manifests, sources)

    warnings: list[str] = []
    if spec.patches:
        served = await _resolve(catalog, manifests)
        documents = {
            version: await catalog.document(version) for (version, _), known in served.items() if known
        }
        patches = [patch.model_dump(by_alias=True, exclude_none=True) for patch in spec.patches]
        manifests, warnings = await _in_worker(workers, patching.patch, manifests, patches, documents)

    enabled = spec.helm_hooks or ()
    manifests, unused = hooks.without_unused(manifests, enabled)
    warnings += unused + other_tools.warnings(manifests)
    # Before placing and before more is left out, so that neither learning a kind's scope nor upgrading the
    # operator makes a new release.
    digest = releases.digest(spec.revision, spec.target_namespace, (each.body for each in manifests))

    served = await _resolve(catalog, manifests)
    known = _defined(manifests) | {each.group_kind: each for each in served.values() if each}

    def namespaced(api_version: str, kind: str) -> bool:
        group_kind = objects.split_api_version(api_version)[0], kind
        return known[group_kind].namespaced if group_kind in known else group_kind not in cluster_scoped

    if not hooks.of_releases(manifests, enabled) and not spec.allow_empty:
        raise RenderError("the sources hold no objects. If that is meant, set spec.allowEmpty")
    home = spec.target_namespace or namespace
    wanted = [each for each in manifests if not other_tools.why_left_out(each.body)]
    placed = hooks.place(wanted, home, namespaced, enabled)
    of_releases = hooks.of_releases(placed, enabled)
    # One at a time, as those that are left out may share a name.
    left_out = {
        objects.identify(placing.place([each], home, namespaced)[0].body)
        for each in manifests
        if other_tools.why_left_out(each.body)
    }
    return Rendered(
        manifests=of_releases,
        digest=digest,
        plurals={group_kind: resource.plural for group_kind, resource in known.items()},
        unresolved=frozenset(
            (version, kind)
            for version, kind in _kinds(placed)
            if (objects.split_api_version(version)[0], kind) not in known
        ),
        warnings=warnings,
        left_out=frozenset(left_out.difference(objects.identify(each.body) for each in of_releases)),
        delete_hooks=hooks.of_deletion(placed, enabled),
    )


async def _in_worker(workers: pool.Pool, function: Callable[..., T], *arguments: Any) -> T:
    try:
        return await workers.run(function, *arguments, timeout=_SECONDS)
    except pool.Exceeded as error:
        raise TooLarge(f"rendering was stopped: {error}") from None


async def _resolve(catalog: Catalog, manifests: Sequence[Manifest]) -> dict[tuple[str, str], Resource | None]:
    kinds = _kinds(manifests)
    return dict(
        zip(kinds, await asyncio.gather(*(try_resolve(catalog, *kind) for kind in kinds)), strict=True)
    )


def _kinds(manifests: Sequence[Manifest]) -> set[tuple[str, str]]:
    return {(each.body["apiVersion"], each.body["kind"]) for each in manifests}


async def try_resolve(catalog: Catalog, api_version: str, kind: str) -> Resource | None:
    """The served kind, or None. One API that is down must not hold up the objects of the others."""
    try:
        return await catalog.resolve(api_version, kind)
    except ApiError as error:
        if error.code == 0:
            raise
        return None


def _defined(manifests: Sequence[Manifest]) -> dict[tuple[str, str], Resource]:
    """The kinds that the CRDs among these manifests define."""
    specs = (each.body.get("spec") for each in manifests if each.body["kind"] == objects.CRD[1])
    found = (
        Resource(
            str(dig(spec, "group")),
            "",
            str(dig(spec, "names", "kind")),
            str(dig(spec, "names", "plural")),
            dig(spec, "scope") != "Cluster",
        )
        for spec in specs
    )
    return {resource.group_kind: resource for resource in found}
