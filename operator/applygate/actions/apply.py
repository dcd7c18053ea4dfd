"""Carries out the decision for one object of the plan.

A write is conditional on the version that was judged, or on there being no object. So two sets cannot both
win an object, and a suspension or a rival's mark cannot slip in between the look and the write.
"""

from dataclasses import replace

from applygate.actions import conflicts, consult, decide, messages, refusals, sharing, writes
from applygate.actions.actor import Actor
from applygate.actions.computing import compute
from applygate.actions.decide import Action, Attempt, Decision
from applygate.actions.outcomes import Applied, Refused, Waiting
from applygate.actions.update import planning
from applygate.actions.update.planning import Blocked, Update
from applygate.checks import health
from applygate.checks.health import causes
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, objects, ownership
from applygate.model.objects import Json
from applygate.observe import cache
from applygate.probes import causes as pod_lookup

_AWAITING_DELETION = "waiting for the old object to be deleted"


async def apply(actor: Actor, attempt: Attempt) -> Applied | Refused | Waiting:
    """Make one try at bringing an object in line with its step. A refusal is an outcome, and not raised."""
    step = attempt.step
    resource = None
    writer = None
    try:
        resource = await actor.resolve(step)
        writer = _Writer(actor, resource, attempt)
        return await writer.run()
    except ApiError as error:
        if refusals.is_conflict(error):
            return Waiting("it changes faster than it can be read and written", seconds=1)
        return messages.refused(actor.account, resource, step, error, writer.live if writer else None)


class _Writer:
    """One attempt's requests."""

    def __init__(self, actor: Actor, resource: Resource, attempt: Attempt) -> None:
        self._actor = actor
        self._resource = resource
        self._attempt = attempt
        self._step = attempt.step
        self._refused_create: ApiError | None = None
        self.live: Json | None = None  # as it was last read; a refusal may quote it

    async def run(self) -> Applied | Refused | Waiting:
        """Write at once where the cache allows. Else, and after each conflict, read and decide."""
        actor = self._actor
        resource = self._resource
        cached = self._attempt.cached
        try:
            match decide.without_reading(self._attempt, actor.owner):
                case Action.CREATE:
                    return self._applied(await writes.create(actor, resource, self._step, dry=False))
                # A warning may quote the old values, which only a read can have masked.
                case Action.UPDATE if cached and not self._step.secret:
                    condition = {"uid": cached.uid, "resourceVersion": str(cached.version)}
                    written = await writes.apply(actor, resource, self._step.body, condition)
                    return self._applied(written, was_ours=True)
        except ApiError as error:
            # Admission refuses a create before the server notices that the object exists.
            may_exist = not actor.owner and not refusals.is_in_doubt(error)
            if not (refusals.is_conflict(error) or refusals.may_pass_otherwise(error) or may_exist):
                raise
            self._refused_create = None if cached or refusals.is_conflict(error) else error
        try:
            return await conflicts.retrying(self._get, self._act)
        except ApiError as error:
            if cached and cached.owner != actor.owner and not self.live and refusals.is_about_rights(error):
                return await self._run_uncached()
            raise

    async def _run_uncached(self) -> Applied | Refused | Waiting:
        """Begin again as if the cache lacked the object.

        The cache is filled with the operator's rights. An account that may not read another's object must
        get the refusal that it would get if there were none.
        """
        return await _Writer(self._actor, self._resource, replace(self._attempt, cached=None)).run()

    async def _act(self, live: Json | None) -> Applied | Refused | Waiting:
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
            body = sharing.body_for(self._step, live, self._actor.owner)
            written = await writes.apply(self._actor, self._resource, body, objects.preconditions(live))
            return replace(self._applied(written), foreign=True)
        return await self._carry_out(decision, live)

    async def _create(self) -> Applied:
        actor = self._actor
        resource = self._resource
        step = self._step
        try:
            if (refusal := self._refused_create) is None:
                return self._applied(await writes.create(actor, resource, step, dry=False))
        except ApiError as error:
            refusal = error
        return self._applied(await writes.create_otherwise(actor, resource, step, refusal, dry=False))

    async def _update(self, live: Json) -> Applied | Refused | Waiting:
        """Send an ordinary update at once. Work out any other, and one that is refused, by dry runs."""
        actor = self._actor
        resource = self._resource
        attempt = self._attempt
        if attempt.last is None:
            want = await planning.wanted(actor, attempt, live)
            ordinary = await compute(
                planning.without_dry_run, want, live, actor.manager, attempt.remove_additions
            )
            try:
                if ordinary:
                    return await self._send(ordinary, live)
            except ApiError as error:
                if not (refusals.may_pass_otherwise(error) or refusals.may_be_failed_merge(error)):
                    raise
        planned = await consult.plan_update(actor, resource, attempt, live)
        try:
            if isinstance(planned, Blocked) and not planned.by_patch:
                # The verdict is that of a real apply, which passes where only dry runs are turned away.
                caveat = f"it was applied unchecked, as a dry run was refused: {planned.error.message}"
                return await self._send(Update(planned.body, {}, caveats=[caveat]), live)
            if not isinstance(planned, Blocked) and not planned.stuck:
                return await self._send(planned, live)
        except ApiError as error:
            if not refusals.is_about_content(error):
                raise
            planned = Blocked(planned.body, error, by_patch=False)
        return await self._carry_out(
            await consult.after_refusal(actor, resource, attempt, live, planned), live
        )

    async def _send(self, planned: Update, live: Json) -> Applied:
        written = await writes.update(self._actor, self._resource, live, planned)
        written = written._replace(warnings=[*written.warnings, *planned.caveats])
        was_ours = self._is_ours(live)
        # Our label proves nothing to a set that adopts: a kill may have kept it from recording the adoption.
        adopted = not was_ours or self._actor.adopt != "Nothing"
        return replace(self._applied(written, live, was_ours=was_ours), adopted=adopted)

    async def _carry_out(self, decision: Decision, live: Json) -> Applied | Refused | Waiting:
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
                return await self._make_way(live, decision)
        assert decision.refused
        return decision.refused

    async def _is_running(self, live: Json) -> bool:
        """Whether a Job or Pod is at work and will come to an end, so that it is worth waiting for."""
        if health.finished(live) or objects.dig(live, "spec", "suspend"):
            return False
        if self._step.id.group_kind == objects.POD:
            return live["spec"].get("restartPolicy") != "Always" and not causes.cannot_start([live])
        return not causes.cannot_start(await pod_lookup.pods_of(self._actor.account, live))

    async def _make_way(self, live: Json, decision: Decision) -> Refused | Waiting:
        """Delete the object. The next attempt creates it: the ledger still wants that, also after a kill."""
        try:
            await writes.make_way(self._actor, self._resource, self._step, live, decision.action, dry=False)
        except ApiError as error:
            if refusals.is_conflict(error):
                raise
            return messages.refused(self._actor.account, self._resource, self._step, error, live)
        event = messages.after_recreation(self._step, live)
        recreating = decision.action == Action.RECREATE
        return replace(self._wait(_AWAITING_DELETION, live), event=event, recreating=recreating)

    def _wait(self, message: str, live: Json, *, seconds: float = 30, held: bool = False) -> Waiting:
        if self._is_ours(live):
            return Waiting(message, objects.resource_version(live), seconds, held=held)
        return Waiting(message, seconds=min(seconds, 2), held=held)  # no watch of ours will see it change

    def _is_ours(self, live: Json) -> bool:
        return ownership.is_owned_by(live, self._actor.owner)

    async def _get(self) -> Json | None:
        cached = self._attempt.cached
        is_first_read = self.live is None and self._attempt.last is None
        body = cached.body if cached and is_first_read and not cached.deleting else None
        # A kind is watched in one version, and the manifests may use several.
        if body and body["apiVersion"] == self._step.api_version:
            self.live = body  # if it is out of date, the write conflicts and the next read is real
            return self.live
        live = await self._actor.account.get(self._resource, self._step.id.namespace, self._step.id.name)
        if live:
            self.live = live
            self._actor.on_reply(live)
        return live

    def _applied(
        self, written: writes.Written, before: Json | None = None, *, was_ours: bool = False
    ) -> Applied:
        """The outcome of a write, with the secrets of the manifest and of the object `before` it masked."""
        self._actor.on_reply(written.body)
        fields_hash, values_hash = cache.hashes(written.body, self._actor.manager)
        new_spec = before and before["metadata"].get("generation") != written.body["metadata"].get(
            "generation"
        )
        return Applied(
            uid=written.body["metadata"].get("uid", ""),
            fields_hash=fields_hash,
            values_hash=values_hash,
            by_hand=managers.by_hand_hash(written.body),
            old_status=cache.status_hash(written.body) if new_spec else "",
            was_ours=was_ours,
            warnings=messages.all_masked(written.warnings, self._step, before),
            advice=messages.all_masked(written.advice, self._step, before),
        )
