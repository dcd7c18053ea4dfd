"""Builds a plan from a spec and its sources. Every error that can be found before a write is found here."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from applygate.checks.health import overrides
from applygate.kube.catalog import Catalog
from applygate.model import manifestset, names, text
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle
from applygate.plan import (
    archives,
    hook_needs,
    installs,
    preparing,
    rendering,
    restarts,
    sources,
    steps,
    validating,
)
from applygate.plan.delete_hooks import DeleteHooks
from applygate.plan.releases import History
from applygate.render import reading
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Source
from applygate.workers import pool


@dataclass(frozen=True)
class Inputs:
    """What a plan is built from."""

    owner: names.Key
    spec: manifestset.Spec
    sources: Sequence[Source]  # the contents of `manifestsFrom`
    requested_at: str | None = None
    status: Json = field(default_factory=dict)  # the set's last status, whose history decides which Jobs run
    entries: Mapping[ObjectId, Entry] = field(default_factory=dict)  # the inventory so far
    health_rules: Sequence[
        overrides.HealthRule
    ] = ()  # for the objects that no health check of the spec matches
    skipped: Sequence[str] = ()  # a sentence about each folder of manifests that was not read
    storing: bool = False  # the caller stores releases, and so needs `Built.content`
    find: installs.Find = installs.nothing
    sign: restarts.Sign = restarts.unsigned


@dataclass(frozen=True)
class Built:
    """A plan, or the Obstacle that prevents a plan."""

    plan: steps.Plan | Obstacle
    digest: str | None = None  # None if the manifests did not render
    event: Literal["Install", "Upgrade"] | None = None  # which Helm hooks the release runs
    rendered: rendering.Rendered | None = None  # the objects without our labels and annotations
    unresolved: frozenset[tuple[str, str]] = frozenset()  # each apiVersion and kind whose scope is a guess
    custom_kinds: frozenset[tuple[str, str, bool]] = frozenset()  # each with whether it is namespaced
    content: bytes | None = None  # what to store once the release has succeeded, unless it is stored already
    delete_hooks: DeleteHooks | None = None  # None unless there is a plan
    content_digest: str | None = None  # likewise

    def added_to(self, history: History, spec: manifestset.Spec, now: float) -> History:
        """Return the history with this release as the latest."""
        history = history.begin(spec.revision, self.digest, now, spec.keep_releases)
        if self.event:
            history = history.with_latest(event=self.event)
        if self.content_digest:
            history = history.with_latest(content_digest=self.content_digest)
        if self.delete_hooks:
            history = history.with_latest(has_delete_hooks=bool(self.delete_hooks.manifests) or None)
        return history


async def build(inputs: Inputs, catalog: Catalog, workers: pool.Pool) -> Built:
    """Render, validate and order a release.

    Raises `pool.Interrupted`, and whatever `inputs.find` and `inputs.sign` raise.
    """
    spec = inputs.spec
    digest = None
    event = None
    cluster_scoped = {id_.group_kind for id_ in inputs.entries if not id_.namespace}
    before = History.of(inputs.status)
    old_digest = None if before.has_current_rules else before.latest.digest
    try:
        rendered = await rendering.render(
            catalog, workers, spec, inputs.owner.namespace, inputs.sources, cluster_scoped, old_digest
        )
        digest = rendered.digest
        history = before.begin(spec.revision, digest, now=0, keep=0)
        installed = inputs.status.get("installed")
        event = await installs.event_of(
            history.latest.number, rendered.manifests, before, installed, inputs.find
        )
        is_first = history.has_current_rules and history.earlier.last_good is None
        stamp = preparing.Stamp(inputs.owner, history.latest.mark, inputs.requested_at, event, is_first)
        known = rendered.plurals, rendered.left_out, inputs.health_rules
        make = functools.partial(rendering.stage, preparing.make, rendered.manifests, spec, stamp, *known)
        plan = await make()
        signed = await restarts.sign_all(plan, inputs.sign)
        missing = await hook_needs.missing(plan, inputs.entries, inputs.find)
        if signed or missing:
            plan = await make(signed, missing)
        delete_hooks = DeleteHooks(rendered.delete_hooks, rendered.plurals)
        if rendered.delete_hooks:  # report a mistake now, and not when the set is deleted
            await delete_hooks.plan_stages(spec, inputs.owner, uid="", entries={})
        validating.check_room(plan, spec, inputs.entries)
        await validating.check_cel(spec, workers)
        to_store = inputs.storing and spec.keep_releases and not history.latest.sha256
        content = await archives.pack(rendered, spec, signed) if to_store else None
    except RenderError as error:
        return Built(obstacle_for(error), digest, event)
    warnings = (*rendered.warnings, *plan.warnings)
    gaps = [*inputs.skipped, *map(reading.describe_blank, rendered.blank)]
    plan = dataclasses.replace(plan, warnings=warnings, incomplete=text.some(gaps) or None)
    custom_kinds = frozenset(
        (step.api_version, id_.kind, bool(id_.namespace))
        for id_, step in plan.steps.items()
        if "." in id_.group
    )
    return Built(
        plan=plan,
        digest=digest,
        event=event,
        rendered=rendered,
        unresolved=rendered.unresolved,
        custom_kinds=custom_kinds,
        content=content,
        delete_hooks=delete_hooks,
        content_digest=rendered.content_digest,
    )


def obstacle_for(error: sources.NotReady | RenderError) -> Obstacle:
    """Return the Obstacle for a missing source or a render error."""
    if isinstance(error, sources.NotReady):
        return Obstacle(Reason.SOURCE_NOT_READY, str(error))
    reason = Reason.TOO_LARGE if isinstance(error, TooLarge) else Reason.RENDER_FAILED
    return Obstacle(reason, str(error), stalls=True)
