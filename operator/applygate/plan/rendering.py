"""A spec and its sources to placed objects, asking the cluster for scopes and merge keys."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, TypeVarTuple

import orjson

from applygate.kube.catalog import Catalog
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import manifestset, objects
from applygate.model.objects import ObjectId, dig
from applygate.model.parcel import Parcel
from applygate.plan import annotations, hooks, other_tools, releases
from applygate.render import placing, stages, weighing
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Manifest, Source
from applygate.workers import offload, pool

T = TypeVar("T")
Args = TypeVarTuple("Args")
MEMORY = 1536 << 20  # of a worker that renders
_SECONDS = 120.0
_SECONDS_HERE = 0.35  # of CPU, for one stage on the event loop: enough for a thousand plain objects


@dataclass(frozen=True)
class Rendered:
    """A release's objects after patches and with their namespaces, but without our marks."""

    manifests: Sequence[Manifest]
    digest: str  # of the revision and the objects: it names the release
    plurals: dict[tuple[str, str], str]  # the resource name of each group and kind that is known
    unresolved: frozenset[tuple[str, str]]  # apiVersion and kind, where the scope is a guess
    warnings: list[str]
    left_out: frozenset[ObjectId] = frozenset()  # what other tools' marks keep out of `manifests`
    blank: Sequence[str] = ()  # the names of the sources that hold only whitespace
    delete_hooks: Sequence[Manifest] = ()  # those among them that are no other hook are not in `manifests`


async def render(
    catalog: Catalog,
    workers: pool.Pool,
    spec: manifestset.Spec,
    namespace: str,
    fetched: Sequence[Source],
    cluster_scoped: Collection[tuple[str, str]],
    old_digest: str | None,
) -> Rendered:
    """Read, patch and place a spec's objects. Large or risky input is handled in a worker.

    `cluster_scoped` are the kinds last known to be so, for when their API is down. `old_digest` names the
    set's latest release if that began under older rules, which it keeps.
    """
    sources = [Source("manifestsYaml", spec.manifests_yaml)] if spec.manifests_yaml else []
    inline = len(orjson.dumps(spec.manifests)) + len((spec.manifests_yaml or "").encode())
    if inline > manifestset.INLINE_BYTES:
        limit = manifestset.INLINE_BYTES >> 10
        raise TooLarge(
            f"the inline manifests take {inline >> 10} KiB, over {limit} KiB. Use `applygate pack`"
        )
    sources += fetched
    if weighing.is_light(sources):
        staged = await stage(stages.read, spec.manifests, sources)
    else:
        staged = await _within_limits(workers.run(stages.read, spec.manifests, sources, timeout=_SECONDS))

    blank = staged.blank
    served = await _resolve(catalog, staged.kinds)
    if spec.patches:
        versions = {version for (version, _), known in served.items() if known}
        documents = {version: await catalog.document(version) for version in versions}
        patches = [patch.model_dump(by_alias=True, exclude_none=True) for patch in spec.patches]
        staged = await _within_limits(
            workers.run(stages.patch, staged.manifests, patches, documents, timeout=_SECONDS)
        )
        served = await _resolve(catalog, staged.kinds)
    placed = await stage(
        _placed, staged.manifests, staged.warnings, spec, namespace, served, cluster_scoped, old_digest
    )
    return replace(placed, blank=blank)


async def stage(function: Callable[[*Args], T], *args: *Args, is_heavy: bool = False) -> T:
    """Run one pure stage of planning: in a worker if it `is_heavy` or proves so. May raise TooLarge."""
    here = 0 if is_heavy else _SECONDS_HERE
    return await _within_limits(offload.run(function, *args, here=here, timeout=_SECONDS))


async def _within_limits(call: Awaitable[T]) -> T:
    try:
        return await call
    except pool.Exceeded as error:
        raise TooLarge(f"rendering was stopped: {error}") from None


def _placed(
    manifests: Sequence[Manifest],
    earlier_warnings: Sequence[str],
    spec: manifestset.Spec,
    namespace: str,
    served: Mapping[tuple[str, str], Resource | None],
    cluster_scoped: Collection[tuple[str, str]],
    old_digest: str | None,
) -> Rendered:
    """Name the release, leave out what is not to be applied, and give each object its namespace."""
    # Before placing and before any default counts, so that neither learning a kind's scope nor upgrading the
    # operator makes a new release.
    enabled: Collection[str] = spec.helm_hooks or ()
    hashed, _ = hooks.without_unused(manifests, enabled)
    digest = releases.digest(spec.revision, spec.target_namespace, (each.body for each in hashed))
    if digest != old_digest:
        annotations.refuse_unknown_keys(manifests)
        manifests = list(map(other_tools.translate, manifests))
        enabled = hooks.enabled_by(spec.helm_hooks)
    manifests, unused = hooks.without_unused(manifests, enabled)
    warnings = [*earlier_warnings, *unused, *other_tools.warnings(manifests)]
    resources = filter(None, map(served.get, stages.kinds(manifests)))
    known = _defined(manifests) | {each.group_kind: each for each in resources}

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
        manifests=Parcel(of_releases),
        digest=digest,
        plurals={group_kind: resource.plural for group_kind, resource in known.items()},
        unresolved=frozenset(
            (version, kind)
            for version, kind in stages.kinds(placed)
            if (objects.split_api_version(version)[0], kind) not in known
        ),
        warnings=warnings,
        left_out=frozenset(left_out.difference(objects.identify(each.body) for each in of_releases)),
        delete_hooks=Parcel(hooks.of_deletion(placed, enabled)),
    )


async def _resolve(catalog: Catalog, kinds: set[tuple[str, str]]) -> dict[tuple[str, str], Resource | None]:
    return dict(
        zip(kinds, await asyncio.gather(*(try_resolve(catalog, *kind) for kind in kinds)), strict=True)
    )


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
