"""Builds plans for the commands, with the operator's own builder."""

import base64
from collections.abc import Awaitable, Callable

from applygate.cli import setfiles, terminal
from applygate.cli.exits import Trouble
from applygate.kube.catalog import Catalog
from applygate.model import manifestset, names
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle
from applygate.plan import builder, rendering, sources, steps
from applygate.render.errors import RenderError
from applygate.workers.pool import Pool

Fetch = Callable[[str, manifestset.Source], Awaitable[Json | None]]  # reads a source, given its namespace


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


async def inputs_of(written: setfiles.Written, contents: setfiles.Contents, fetch: Fetch) -> builder.Inputs:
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
