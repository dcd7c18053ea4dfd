"""Rendering with a cluster if there is one. Without, it gives the same objects, warns, or refuses."""

import contextlib
import functools
from collections.abc import Sequence

from applygate.cli import building, options, setfiles, terminal
from applygate.cli.exits import Trouble
from applygate.kube import cluster as clusters
from applygate.kube.catalog import Catalog
from applygate.kube.errors import ApiError, ConfigError
from applygate.kube.resources import Resource
from applygate.model import manifestset, names, objects, text
from applygate.model.objects import Json
from applygate.plan import rendering, sources
from applygate.render import patching, targets
from applygate.render.errors import RenderError
from applygate.render.manifests import Manifest

# With the groups that have no dot: those whose cluster-scoped kinds `targets` lists in full.
_KNOWN_GROUPS = (names.GROUP, "rbac.authorization.k8s.io", "coordination.k8s.io", "discovery.k8s.io")
_KNOWN_KINDS = (("networking.k8s.io", "Ingress"), ("networking.k8s.io", "NetworkPolicy"))


class _NoCluster(Catalog):
    """A catalog with no server. It knows the built-in kinds that are cluster-scoped, and no schema."""

    def __init__(self, why: str) -> None:
        self.why = why

    async def resolve(self, api_version: str, kind: str) -> Resource | None:
        if targets.presumed_namespaced(api_version, kind):
            return None
        return Resource(*objects.split_api_version(api_version), kind, "", False)

    async def document(self, api_version: str, max_age: float | None = None) -> Json:
        return {}

    async def fetch(self, namespace: str, reference: manifestset.Source) -> Json | None:
        raise RenderError(
            f"its source {reference.kind} {namespace}/{reference.name} is not in the file, "
            f"and there is no cluster to ask ({self.why}). Add its file with another -f"
        )


async def bodies(manifests: Sequence[Manifest], where: options.Where, offline: bool) -> list[Json]:
    """The objects of every set in the files, as the operator would render them."""
    async with contextlib.AsyncExitStack() as stack:
        alone = _NoCluster("--offline")
        catalog: Catalog = alone
        fetch: building.Fetch = alone.fetch
        default = "default"
        try:
            if not offline:
                cluster = await stack.enter_async_context(
                    clusters.connect(where.kubeconfig, where.context, light=True)
                )
                default = (await cluster.client.credentials.current()).namespace
                await cluster.catalog.kinds("", "v1")
                catalog = cluster.catalog
                fetch = functools.partial(sources.get, cluster.own)
        except (ConfigError, ApiError) as error:
            if where.kubeconfig or where.context:  # that very cluster was asked for
                raise
            alone.why = str(error)
            terminal.complain("warning", f"rendering without a cluster, as --offline would: {error}")

        contents = setfiles.sort(manifests, where.namespace, default)
        found = []
        for written in contents.sets:
            _, rendered, _ = await building.build(await building.inputs_of(written, contents, fetch), catalog)
            if catalog is alone:
                _refuse_blind_merges(written, rendered, alone.why)
            _admit_guesses(rendered)
            found += [manifest.body for manifest in rendered.manifests]
        return found


def _refuse_blind_merges(written: setfiles.Written, rendered: rendering.Rendered, why: str) -> None:
    """Raise Trouble for a patch that replaced a list which the operator, with a schema, would merge."""
    for warning in rendered.warnings:
        if isinstance(warning, patching.BlindMerge):
            raise Trouble(
                f"ManifestSet {written.key}: {warning.origin}: the patch changes a list, "
                f"whose merge key comes from a cluster, and there is none to ask ({why}). "
                "Any cluster that serves the kind will do, and a JSON 6902 patch needs none"
            )


def _admit_guesses(rendered: rendering.Rendered) -> None:
    """Warn of the kinds whose scope nothing could tell."""
    kinds = {(objects.split_api_version(version)[0], kind) for version, kind in rendered.unresolved}
    guessed = sorted(
        f"{kind}.{group}"
        for group, kind in kinds
        if "." in group and group not in _KNOWN_GROUPS and (group, kind) not in _KNOWN_KINDS
    )
    if guessed:
        terminal.complain(
            "warning", f"taken as namespaced, with no CRD to say: {text.some(guessed, 5, ', ')}"
        )
