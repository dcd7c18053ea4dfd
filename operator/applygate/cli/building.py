"""A set from a file to its objects and its plan, by the operator's own code."""

import base64
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass, replace

from applygate.cli import setfiles, terminal
from applygate.cli.exits import Trouble
from applygate.kube.catalog import Catalog
from applygate.model import manifestset, names
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle
from applygate.plan import builder as planning
from applygate.plan import installs, rendering, restarts, sources, steps
from applygate.render.errors import RenderError
from applygate.workers import pool

Fetch = Callable[[str, manifestset.Source], Awaitable[Json | None]]


@dataclass(frozen=True)
class Live:
    """What a plan takes from the cluster besides the history and the inventory."""

    installed: bool | None
    find: installs.Find
    sign: restarts.Sign


@dataclass(frozen=True)
class Built:
    """A set's objects as `render` prints them, and as the operator would plan them."""

    rendered: rendering.Rendered
    plan: steps.Plan

    def warn(self) -> None:
        """Print the warnings that the set would post as Events."""
        for warning in dict.fromkeys((*self.rendered.warnings, *self.plan.warnings)):
            terminal.complain("warning", warning)


@dataclass(frozen=True)
class Builder:
    """Builds the sets of some files, whose sources may be among those files."""

    contents: setfiles.Contents
    catalog: Catalog
    fetch: Fetch  # for a source that the file does not have
    workers: pool.Pool

    async def build(
        self,
        written: setfiles.Written,
        releases: list[Json],
        entries: Iterable[Entry] = (),
        live: Live | None = None,
    ) -> Built:
        """Plan one set, or raise Trouble. `releases` and `entries` are those of the live set."""
        namespace = written.key.namespace
        rendered = list[rendering.Rendered]()

        async def lookup(reference: manifestset.Source) -> Json | None:
            id_ = ObjectId("", reference.kind, namespace, reference.name)
            if body := self.contents.beside.get(id_):
                return _well_formed(id_, body)
            if body := await self.fetch(namespace, reference):
                return body
            raise RenderError(f"its source {id_} is neither in the file nor in the cluster")

        try:
            fetched = await sources.collect(written.spec.manifests_from, lookup)
        except (sources.NotReady, RenderError) as error:
            raise _trouble(written, planning.obstacle_for(error)) from None
        requested_at = written.notes.get(names.REQUESTED_AT)
        listed = {entry.id: entry for entry in entries}
        inputs = planning.Inputs(written.key, written.spec, fetched, requested_at, releases, listed)
        if live:
            inputs = replace(inputs, installed=live.installed, find=live.find, sign=live.sign)
        built = await planning.build(inputs, self.catalog, self.workers, rendered.append)
        if isinstance(built.plan, Obstacle):
            raise _trouble(written, built.plan)
        return Built(rendered[0], built.plan)


def _trouble(written: setfiles.Written, obstacle: Obstacle) -> Trouble:
    verdict = "" if obstacle.reason == Reason.RENDER_FAILED else f" would be {obstacle.reason}"
    return Trouble(f"ManifestSet {written.key}{verdict}: {obstacle.message}")


@contextlib.asynccontextmanager
async def builder(contents: setfiles.Contents, catalog: Catalog, fetch: Fetch) -> AsyncIterator[Builder]:
    """A builder, with a worker that ends when the block does."""
    workers = pool.Pool(1, rendering.MEMORY)
    try:
        yield Builder(contents, catalog, fetch, workers)
    finally:
        await workers.close()


def _well_formed(id_: ObjectId, body: Json) -> Json:
    """The source, unless the server would refuse it: none has checked one that comes from a file."""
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
