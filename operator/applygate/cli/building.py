"""Builds plans for the commands, with the operator's own builder."""

import base64
import contextlib
import functools
from collections.abc import Awaitable, Callable, Sequence

from applygate.cli import options, setfiles, terminal
from applygate.cli.exits import Trouble
from applygate.kube.catalog import Catalog
from applygate.kube.errors import ApiError, ConfigError
from applygate.kube.resources import Resource
from applygate.model import manifestset, names, objects, text
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle
from applygate.plan import builder, rendering, sources, steps
from applygate.render import patching, targets
from applygate.render.errors import RenderError
from applygate.render.manifests import Manifest
from applygate.workers.pool import Pool

Fetch = Callable[[str, manifestset.Source], Awaitable[Json | None]]  # reads a source, given its namespace

# `targets` lists all cluster-scoped kinds of these groups, and of the groups without a dot.
_KNOWN_GROUPS = (names.GROUP, "rbac.authorization.k8s.io", "coordination.k8s.io", "discovery.k8s.io")
_KNOWN_KINDS = (("networking.k8s.io", "Ingress"), ("networking.k8s.io", "NetworkPolicy"))


async def build(
    inputs: builder.Inputs, catalog: Catalog
) -> tuple[steps.Plan, rendering.Rendered, builder.Built]:
    """Build a plan and print its warnings. Raises Trouble if there is no plan."""
    workers = Pool(1, rendering.MEMORY)
    try:
        built = await builder.build(inputs, catalog, workers)
    finally:
        await workers.close()
    if isinstance(built.plan, Obstacle):
        raise _trouble(inputs.owner, built.plan)
    assert built.rendered
    for warning in dict.fromkeys(built.plan.warnings):
        terminal.complain("warning", warning)
    return built.plan, built.rendered, built


async def inputs_of(written: setfiles.SetFile, contents: setfiles.Contents, fetch: Fetch) -> builder.Inputs:
    """Collect the sources of a ManifestSet from a file: first from the same files, and then by `fetch`."""
    namespace = written.key.namespace

    async def lookup(reference: manifestset.Source) -> Json | None:
        id_ = ObjectId("", reference.kind, namespace, reference.name)
        if body := contents.beside.get(id_):
            return _well_formed(id_, body)
        if body := await fetch(namespace, reference):
            return body
        raise RenderError(f"its source {id_} is neither in the file nor in the cluster")

    try:
        fetched = await sources.collect(written.spec.manifests_from, lookup)
    except (sources.NotReady, RenderError) as error:
        raise _trouble(written.key, builder.obstacle_for(error)) from None
    return builder.Inputs(written.key, written.spec, fetched, written.notes.get(names.REQUESTED_AT))


def _trouble(key: names.Key, obstacle: Obstacle) -> Trouble:
    if isinstance(key, names.CommandKey):
        return Trouble(obstacle.message)
    verdict = "" if obstacle.reason == Reason.RENDER_FAILED else f" would be {obstacle.reason}"
    return Trouble(f"{key.title}{verdict}: {obstacle.message}")


def _well_formed(id_: ObjectId, body: Json) -> Json:
    """Return a source from a file, or raise RenderError if the API server would reject the source."""
    encoded = "data" if id_.kind == "Secret" else "binaryData"
    for field in ("data", "binaryData", "stringData"):
        values = body.get(field) or {}
        if not isinstance(values, dict) or not all(isinstance(value, str) for value in values.values()):
            raise RenderError(f"its source {id_}: {field} must map keys to text")
        if field == encoded:
            for key, value in values.items():
                try:
                    base64.b64decode(value.replace("\n", "").replace("\r", ""), validate=True)
                except ValueError:
                    raise RenderError(f"its source {id_}: {field}.{key} is not base64") from None
    return body


class _NoCluster(Catalog):
    """A catalog without a server, which knows the cluster-scoped built-in kinds and no schema."""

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


async def render(manifests: Sequence[Manifest], where: options.Where, offline: bool) -> list[Json]:
    """Return the objects of every set in the files.

    Without a cluster, warns or fails where they could differ.
    """
    async with contextlib.AsyncExitStack() as stack:
        alone = _NoCluster("--offline")
        catalog: Catalog = alone
        fetch: Fetch = alone.fetch
        default = "default"
        try:
            if not offline:
                cluster = await stack.enter_async_context(where.connect())
                default = (await cluster.client.credentials.current()).namespace
                await cluster.catalog.kinds("", "v1")
                catalog = cluster.catalog
                fetch = functools.partial(sources.get, cluster.own)
        except (ConfigError, ApiError) as error:
            if where.kubeconfig or where.context or where.as_user:  # the user asked for this very cluster
                raise
            alone.why = str(error)
            terminal.complain("warning", f"rendering without a cluster, as --offline would: {error}")

        contents = setfiles.sort(manifests, where.namespace, default)
        found = []
        for written in contents.sets:
            _, rendered, _ = await build(await inputs_of(written, contents, fetch), catalog)
            if catalog is alone:
                _refuse_blind_merges(written, rendered, alone.why)
            _warn_of_guessed_scopes(rendered)
            found += [manifest.body for manifest in rendered.manifests]
        return found


def _refuse_blind_merges(written: setfiles.SetFile, rendered: rendering.Rendered, why: str) -> None:
    """Raise Trouble if a patch has replaced a list that the operator, which has the schema, would merge."""
    for warning in rendered.warnings:
        if isinstance(warning, patching.NoSchemaWarning):
            raise Trouble(
                f"ManifestSet {written.key}: {warning.origin}: the patch changes a list, "
                f"whose merge key comes from a cluster, and there is none to ask ({why}). "
                "Any cluster that serves the kind will do, and a JSON 6902 patch needs none"
            )


def _warn_of_guessed_scopes(rendered: rendering.Rendered) -> None:
    """Warn of the kinds whose scope is unknown."""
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
