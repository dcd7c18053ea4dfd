"""Turns a set's spec and sources into objects: reads them, applies patches and assigns namespaces.

The cluster is asked only for the scope of each kind, and for the schemas that patches need.
"""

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
from applygate.render import placing, stages
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Manifest, Source
from applygate.workers import offload, pool

T = TypeVar("T")
Args = TypeVarTuple("Args")
MEMORY = 1536 << 20  # the limit of a worker that renders
_SECONDS = 120.0
_SMALL_VALUES = 100_000  # enough for a thousand plain objects
_RULE_BYTES = 128  # the size of an ordinary rule


@dataclass(frozen=True)
class Rendered:
    """A release's objects, patched and with namespaces, but without our labels and annotations yet."""

    manifests: Sequence[Manifest]
    digest: str  # a hash of the revision and the objects, which identifies the release
    content_digest: str  # a hash of the objects alone
    plurals: dict[tuple[str, str], str]  # the resource name of each group and kind that is known
    unresolved: frozenset[tuple[str, str]]  # each apiVersion and kind whose scope had to be guessed
    warnings: list[str]
    left_out: frozenset[ObjectId] = frozenset()  # skipped because of other tools' annotations
    blank: Sequence[str] = ()  # the names of the sources that hold only whitespace
    delete_hooks: Sequence[Manifest] = ()  # an object that is only a delete hook is not in `manifests`


async def render(
    catalog: Catalog,
    workers: pool.Pool,
    spec: manifestset.Spec,
    namespace: str,
    fetched: Sequence[Source],
    cluster_scoped: Collection[tuple[str, str]],
    old_digest: str | None,
) -> Rendered:
    """Read and patch a spec's objects, and give each its namespace.

    Patches, YAML aliases and large input are handled in a worker. `cluster_scoped` lists the kinds last known
    to be cluster-scoped, for when their API is down. `old_digest` is the digest of the set's latest release
    if an older applygate began it: that release keeps the older rules.
    """
    sources = [Source("manifestsYaml", spec.manifests_yaml)] if spec.manifests_yaml else []
    inline = len(orjson.dumps(spec.manifests)) + len((spec.manifests_yaml or "").encode())
    if inline > manifestset.INLINE_BYTES:
        limit = manifestset.INLINE_BYTES >> 10
        raise TooLarge(
            f"the inline manifests take {inline >> 10} KiB, over {limit} KiB. Use `applygate pack`"
        )
    sources += fetched
    if stages.can_read_without_worker(sources):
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
    """Run one pure stage of planning, in a worker unless its arguments are small. May raise TooLarge.

    `is_heavy` forces a worker, for arguments that grow when they are read.
    """
    # Every object is matched against every rule of the spec, so rules multiply the work.
    rules = sum(_rule_count(each) for each in args if isinstance(each, manifestset.Spec))
    small = not is_heavy and offload.is_small(args, _SMALL_VALUES // (1 + rules))
    return await _within_limits(offload.run(function, *args, small=small, timeout=_SECONDS))


def _rule_count(spec: manifestset.Spec) -> int:
    """Count a spec's ignore rules and health checks. A long rule counts as several."""
    rules = [*spec.drift.ignore, *spec.health_checks]
    return sum(1 + len(rule.model_dump_json(exclude_defaults=True)) // _RULE_BYTES for rule in rules)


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
    """Compute the release's digest, drop the objects that are not to be applied, and assign namespaces."""
    # The digest is computed before namespaces and defaults are filled in. Otherwise, learning a kind's scope
    # or upgrading the operator would start a new release.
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
    # Placed one at a time, because skipped objects may share a name.
    left_out = {
        objects.identify(placing.place([each], home, namespaced)[0].body)
        for each in manifests
        if other_tools.why_left_out(each.body)
    }
    return Rendered(
        manifests=Parcel(of_releases),
        digest=digest,
        content_digest=releases.digest(None, spec.target_namespace, (each.body for each in hashed)),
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
    """Look up a kind, or return None if its API is down: that must not block objects of other APIs."""
    try:
        return await catalog.resolve(api_version, kind)
    except ApiError as error:
        if error.code == 0:
            raise
        return None


def _defined(manifests: Sequence[Manifest]) -> dict[tuple[str, str], Resource]:
    """Return the kinds that the CRDs among these manifests define."""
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
