"""Applies one object of the plan.

Every write has a precondition: the resourceVersion that we decided on, or that the object does not exist. So
two sets cannot both win an object, and nobody can suspend it or take it over between our read and our write.
"""

from dataclasses import replace

from applygate.actions import adoption, api_errors, consult, decide, messages, writes
from applygate.actions.actor import Actor
from applygate.actions.decide import Action, Attempt, Decision
from applygate.actions.outcomes import Applied, ApplyError, Waiting
from applygate.actions.update import planning
from applygate.actions.update.planning import Blocked, Update
from applygate.checks import health, status_age
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, objects, ownership
from applygate.model.objects import Json
from applygate.observe import cache
from applygate.plan import changes
from applygate.probes import causes

_AWAITING_DELETION = "waiting for the old object to be deleted"


async def apply(actor: Actor, attempt: Attempt) -> Applied | ApplyError | Waiting:
    """Try once to make an object match its manifest. A rejected request is returned, not raised."""
    step = attempt.step
    resource = None
    writer = None
    try:
        resource = await actor.resolve(step)
        writer = _Writer(actor, resource, attempt)
        outcome = await writer.run()
    except ApiError as error:
        if api_errors.is_conflict(error):
            return Waiting("it changes faster than it can be read and written", seconds=1)
        outcome = messages.refused(actor.account, resource, step, error, writer.live if writer else None)
    if isinstance(outcome, ApplyError) and resource and actor.cluster.catalog.has_recent_crd_update(resource):
        return replace(outcome, may_be_lag=True)
    return outcome


class _Writer:
    """Makes the requests of one attempt."""

    def __init__(self, actor: Actor, resource: Resource, attempt: Attempt) -> None:
        self._actor = actor
        self._resource = resource
        self._attempt = attempt
        self._step = attempt.step
        self._refused_create: ApiError | None = None
        self.live: Json | None = None  # as last read; kept to mask its secrets in error messages

    async def run(self) -> Applied | ApplyError | Waiting:
        """Write at once if the cache shows enough. Otherwise, and after a conflict, read the object first."""
        actor = self._actor
        resource = self._resource
        cached = self._attempt.cached
        try:
            match decide.without_reading(self._attempt, actor.owner):
                case Action.CREATE:
                    return self._applied(await writes.create(actor, resource, self._step, dry=False))
                # The server's warnings may quote a Secret's old values, and masking those takes a read.
                case Action.UPDATE if cached and not self._step.secret:
                    condition = {"uid": cached.uid, "resourceVersion": str(cached.version)}
                    written = await writes.apply(actor, resource, self._step.body, condition)
                    return self._applied(written, cached.version, was_ours=True)
        except ApiError as error:
            # Admission can deny a create before the server notices that the object exists.
            may_exist = not actor.owner and not api_errors.is_in_doubt(error)
            if not (api_errors.is_conflict(error) or api_errors.may_pass_otherwise(error) or may_exist):
                raise
            self._refused_create = None if cached or api_errors.is_conflict(error) else error
        try:
            return await writes.retry_on_conflict(self._get, self._act)
        except ApiError as error:
            if cached and cached.owner != actor.owner and not self.live and api_errors.rbac_denial(error):
                return await self._run_uncached()
            raise

    async def _run_uncached(self) -> Applied | ApplyError | Waiting:
        """Start again as if the object were not in the cache.

        The cache is filled with the operator's permissions. A service account that may not read another set's
        object must get the same error as if the object did not exist.
        """
        return await _Writer(self._actor, self._resource, replace(self._attempt, cached=None)).run()

    async def _act(self, live: Json | None) -> Applied | ApplyError | Waiting:
        if live is None and self._attempt.may_have_run:
            return Applied(uid="", fields_hash="")
        if live is None and not self._attempt.may_create:
            return Waiting("", seconds=0)
        if live is None:
            return await self._create()
        decision = await consult.before_apply(self._actor, self._resource, self._attempt, live)
        if decision.action == Action.UPDATE:
            return await self._update(live)
        if decision.action == Action.SHARE:
            body = adoption.shared_body(self._step, live, self._actor.owner)
            written = await writes.apply(self._actor, self._resource, body, objects.preconditions(live))
            return replace(self._applied(written, objects.resource_version(live)), foreign=True)
        return await self._carry_out(decision, live)

    async def _create(self) -> Applied:
        actor = self._actor
        resource = self._resource
        step = self._step
        try:
            if (rejection := self._refused_create) is None:
                return self._applied(await writes.create(actor, resource, step, dry=False))
        except ApiError as error:
            rejection = error
        return self._applied(await writes.create_otherwise(actor, resource, step, rejection, dry=False))

    async def _update(self, live: Json) -> Applied | ApplyError | Waiting:
        """Send an ordinary update at once. Plan any other update, or a rejected one, with dry runs."""
        actor = self._actor
        resource = self._resource
        attempt = self._attempt
        if attempt.last is None:
            desired = await planning.desired_state(actor, attempt, live)
            ordinary = planning.without_dry_run(desired, live, actor.manager)
            try:
                if ordinary:
                    return await self._send(ordinary, live)
            except ApiError as error:
                if not (api_errors.may_pass_otherwise(error) or api_errors.may_be_failed_merge(error)):
                    raise
        planned = await consult.plan_update(actor, resource, attempt, live)
        try:
            if isinstance(planned, Blocked) and not planned.by_patch:
                # Some webhooks reject only dry runs, so let a real apply decide.
                caveat = f"it was applied unchecked, as a dry run was refused: {planned.error.message}"
                return await self._send(Update(planned.body, {}, caveats=[caveat]), live)
            if not isinstance(planned, Blocked) and not planned.stuck:
                return await self._send(planned, live)
        except ApiError as error:
            if not api_errors.is_about_content(error):
                raise
            planned = Blocked(planned.body, error, by_patch=False)
        return await self._carry_out(
            await consult.after_rejection(actor, resource, attempt, live, planned), live
        )

    async def _send(self, planned: Update, live: Json) -> Applied:
        written = await writes.update(self._actor, self._resource, live, planned)
        written = written._replace(warnings=[*written.warnings, *planned.caveats])
        was_ours = self._is_ours(live)
        # Our label does not rule out an adoption: the operator may have been killed before recording it.
        adopted = not was_ours or self._actor.adopt != "Nothing"
        applied = self._applied(written, objects.resource_version(live), live, was_ours=was_ours)
        return replace(applied, adopted=adopted)

    async def _carry_out(self, decision: Decision, live: Json) -> Applied | ApplyError | Waiting:
        match decision.action:
            case Action.NOTHING:
                fields_hash = fields.fingerprint(live, self._actor.manager)
                ours = self._is_ours(live)
                return Applied(live["metadata"]["uid"], fields_hash, foreign=not ours, was_ours=ours)
            case Action.AWAIT_DELETION:
                is_ours_to_replace = self._step.on_immutable != "Fail" and self._is_ours(live)
                return replace(self._wait(_AWAITING_DELETION, live), recreating=is_ours_to_replace)
            case Action.HOLD:
                return self._wait(f"not written, by its annotation {decision.why}", live, held=True)
            case Action.RERUN if await self._is_running(live):
                message = "waiting for the last release's run to end; delete it to cut that short"
                return self._wait(message, live, seconds=2)
            case Action.RERUN | Action.RECREATE:
                return await self._delete_for_replacement(live, decision)
        assert decision.refused
        return decision.refused

    async def _is_running(self, live: Json) -> bool:
        """Return whether a Job or Pod is running and can finish, so that it is worth waiting for."""
        if health.finished(live) or objects.dig(live, "spec", "suspend"):
            return False
        if self._step.id.group_kind == objects.POD and live["spec"].get("restartPolicy") == "Always":
            return False
        return not await causes.cannot_start(self._actor.cluster, self._actor.account, live)

    async def _delete_for_replacement(self, live: Json, decision: Decision) -> ApplyError | Waiting:
        """Delete the object so that it can be replaced. The next attempt creates it, even after a restart."""
        try:
            await writes.delete_for_replacement(
                self._actor, self._resource, self._step, live, decision.action, dry=False
            )
        except ApiError as error:
            if api_errors.is_conflict(error):
                raise
            return messages.refused(self._actor.account, self._resource, self._step, error, live)
        event = messages.after_recreation(self._step, live)
        recreating = decision.action == Action.RECREATE
        return replace(self._wait(_AWAITING_DELETION, live), event=event, recreating=recreating)

    def _wait(self, message: str, live: Json, *, seconds: float = 30, held: bool = False) -> Waiting:
        if self._is_ours(live):
            return Waiting(message, objects.resource_version(live), seconds, held=held)
        return Waiting(message, seconds=min(seconds, 2), held=held)  # we watch only our own objects, so poll

    def _is_ours(self, live: Json) -> bool:
        return ownership.is_owned_by(live, self._actor.owner)

    async def _get(self) -> Json | None:
        cached = self._attempt.cached
        is_first_read = self.live is None and self._attempt.last is None
        body = cached.body if cached and is_first_read and not cached.deleting else None
        # The cache has one API version of each kind, and the manifest may use another.
        if body and body["apiVersion"] == self._step.api_version:
            self.live = body  # if this is stale, the write conflicts and we read from the server
            return self.live
        live = await self._actor.account.get(self._resource, self._step.id.namespace, self._step.id.name)
        if live:
            self.live = live
            self._actor.on_reply(live)
        return live

    def _applied(
        self,
        written: writes.Written,
        old_version: int | None = None,
        before: Json | None = None,
        *,
        was_ours: bool = False,
    ) -> Applied:
        """Build the outcome of a write. `old_version` is the resourceVersion before, or None for a create.

        Warnings are masked with the secrets of the manifest and of `before`.
        """
        summary = self._actor.on_reply(written.body)
        action: changes.Action = "created" if old_version is None else "changed"
        if old_version and old_version == objects.resource_version(written.body):
            action = "unchanged"
        if action == "changed" and self._step.id.group_kind == objects.CRD:
            self._actor.cluster.catalog.note_crd_update(self._step.id.name)
        if summary and summary.owner == self._actor.owner:
            hashes = cache.Hashes(summary.fields_hash, summary.values_hash)
            by_hand = summary.by_hand
        else:
            hashes = cache.hashes(written.body, self._actor.manager)
            by_hand = managers.by_hand_hash(written.body) if ownership.owner(written.body) else ""
        generation = written.body["metadata"].get("generation")
        new_spec = before and before["metadata"].get("generation") != generation
        fingerprint = status_age.fingerprint(written.body) if new_spec else None
        return Applied(
            uid=written.body["metadata"].get("uid", ""),
            fields_hash=hashes.fields,
            values_hash=hashes.values,
            by_hand=by_hand,
            old_status=fingerprint.status if fingerprint else "",
            action=action,
            images=() if self._step.secret else changes.changed_images(before, written.body),
            was_ours=was_ours,
            warnings=messages.all_masked(written.warnings, self._step, before),
            advice=messages.all_masked(written.advice, self._step, before),
        )
