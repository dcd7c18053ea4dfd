"""From a spec and its sources to a plan. Everything that can be refused before a write is refused here."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from applygate.checks import overrides
from applygate.kube.catalog import Catalog
from applygate.model import manifestset, names
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle
from applygate.plan import archives, preparing, releases, rendering, sources, steps, validating
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Source
from applygate.workers import pool


@dataclass(frozen=True)
class Inputs:
    """What a plan is built from."""

    owner: names.Key
    spec: manifestset.Spec
    sources: Sequence[Source]  # the text behind `manifestsFrom`
    requested_at: str | None = None
    history: Sequence[Json] = ()  # the releases so far, which decide whether Jobs run again
    entries: Mapping[ObjectId, Entry] = field(default_factory=dict)  # the inventory so far
    health_rules: Sequence[overrides.Rule] = ()  # for the objects that no check of the spec matches
    storing: bool = False  # the caller stores releases


@dataclass(frozen=True)
class Built:
    """A plan, or the obstacle that there is in its place."""

    plan: steps.Plan | Obstacle
    digest: str | None = None  # names the release, if that at least rendered
    unresolved: frozenset[tuple[str, str]] = frozenset()  # apiVersion and kind, where the scope is a guess
    content: bytes | None = None  # what to store once the release has succeeded, unless it is stored


async def build(
    inputs: Inputs,
    catalog: Catalog,
    workers: pool.Pool,
    on_rendered: Callable[[rendering.Rendered], None] = lambda rendered: None,
) -> Built:
    """Render, check and order a release. `on_rendered` is shown its objects before they get our marks."""
    spec, digest = inputs.spec, None
    cluster_scoped = {id_.group_kind for id_ in inputs.entries if not id_.namespace}
    try:
        rendered = await rendering.render(
            catalog, workers, spec, inputs.owner.namespace, inputs.sources, cluster_scoped
        )
        on_rendered(rendered)
        digest = rendered.digest
        history = releases.begin(inputs.history, spec.revision, digest, now=0)
        stamp = preparing.Stamp(inputs.owner, releases.release(history), inputs.requested_at)
        plan = preparing.make(
            rendered.manifests, spec, stamp, rendered.plurals, rendered.left_out, inputs.health_rules
        )
        validating.check_room(plan, spec, inputs.entries)
        await validating.check_cel(spec, workers)
    except RenderError as error:
        return Built(obstacle_for(error), digest)
    warnings = (*rendered.warnings, *plan.warnings)
    to_store = inputs.storing and spec.keep_releases and "sha256" not in history[0]
    content = archives.content(rendered, spec) if to_store else None
    return Built(dataclasses.replace(plan, warnings=warnings), digest, rendered.unresolved, content)


def obstacle_for(error: sources.NotReady | RenderError) -> Obstacle:
    """How a set reports a source that is not there, or a release that cannot be planned."""
    if isinstance(error, sources.NotReady):
        return Obstacle(Reason.SOURCE_NOT_READY, str(error))
    reason = Reason.TOO_LARGE if isinstance(error, TooLarge) else Reason.RENDER_FAILED
    return Obstacle(reason, str(error), stalls=True)
