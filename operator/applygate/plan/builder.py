"""From a spec and its sources to a plan. Everything that can be refused before a write is refused here."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from applygate.checks.health import overrides
from applygate.kube.catalog import Catalog
from applygate.model import manifestset, names, text
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle
from applygate.plan import (
    archives,
    hooks,
    installs,
    preparing,
    releases,
    rendering,
    restarts,
    sources,
    steps,
    validating,
)
from applygate.plan.delete_hooks import DeleteHooks
from applygate.render import reading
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
    skipped: Sequence[str] = ()  # a sentence on each folder with manifests that was not read
    storing: bool = False  # the caller stores releases
    installed: bool | None = None  # as the status has it
    find: installs.Find = installs.nothing
    sign: restarts.Sign = restarts.unsigned


@dataclass(frozen=True)
class Built:
    """A plan, or the obstacle that there is in its place."""

    plan: steps.Plan | Obstacle
    digest: str | None = None  # names the release, if that at least rendered
    unresolved: frozenset[tuple[str, str]] = frozenset()  # apiVersion and kind, where the scope is a guess
    content: bytes | None = None  # what to store once the release has succeeded, unless it is stored
    event: hooks.Event | None = None  # to keep in the release's history entry, together with its digest
    delete_hooks: DeleteHooks | None = None  # None unless there is a plan


async def build(
    inputs: Inputs,
    catalog: Catalog,
    workers: pool.Pool,
    on_rendered: Callable[[rendering.Rendered], None] = lambda rendered: None,
) -> Built:
    """Render, check and order a release. `on_rendered` is shown its objects before they get our marks.

    Raises what `inputs.find` and `inputs.sign` raise, and `pool.Interrupted`.
    """
    spec = inputs.spec
    digest = None
    event = None
    cluster_scoped = {id_.group_kind for id_ in inputs.entries if not id_.namespace}
    old_digest = None if releases.has_current_rules(inputs.history) else inputs.history[0].get("digest")
    try:
        rendered = await rendering.render(
            catalog, workers, spec, inputs.owner.namespace, inputs.sources, cluster_scoped, old_digest
        )
        on_rendered(rendered)
        digest = rendered.digest
        history = releases.begin(inputs.history, spec.revision, digest, now=0)
        event = await installs.event_of(
            history[0]["number"], rendered.manifests, inputs.history, inputs.installed, inputs.find
        )
        is_first = releases.has_current_rules(history) and releases.last_good(history[1:]) is None
        stamp = preparing.Stamp(inputs.owner, releases.release(history), inputs.requested_at, event, is_first)
        known = rendered.plurals, rendered.left_out, inputs.health_rules
        make = functools.partial(rendering.stage, preparing.make, rendered.manifests, spec, stamp, *known)
        plan = await make()
        if signed := await restarts.sign_all(plan, inputs.sign):
            plan = await make(signed)
        delete_hooks = DeleteHooks(rendered.delete_hooks, rendered.plurals)
        for each in hooks.DELETE_EVENTS if rendered.delete_hooks else ():  # refuse a mistake in good time
            await delete_hooks.plan(each, spec, inputs.owner, uid="")
        validating.check_room(plan, spec, inputs.entries)
        await validating.check_cel(spec, workers)
        to_store = inputs.storing and spec.keep_releases and "sha256" not in history[0]
        content = await archives.pack(rendered, spec, signed) if to_store else None
    except RenderError as error:
        return Built(obstacle_for(error), digest, event=event)
    warnings = (*rendered.warnings, *plan.warnings)
    gaps = [*inputs.skipped, *map(reading.describe_blank, rendered.blank)]
    plan = dataclasses.replace(plan, warnings=warnings, incomplete=text.some(gaps) or None)
    return Built(plan, digest, rendered.unresolved, content, event, delete_hooks)


def obstacle_for(error: sources.NotReady | RenderError) -> Obstacle:
    """How a set reports a source that is not there, or a release that cannot be planned."""
    if isinstance(error, sources.NotReady):
        return Obstacle(Reason.SOURCE_NOT_READY, str(error))
    reason = Reason.TOO_LARGE if isinstance(error, TooLarge) else Reason.RENDER_FAILED
    return Obstacle(reason, str(error), stalls=True)
