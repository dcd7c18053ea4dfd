"""Carries out the decision for one object of the plan.

Every write is conditional on the version that was judged, or on there being no object. So two sets
cannot both win an object, and a suspension or a rival's mark cannot slip in between the look and the write.
"""

import asyncio

from applygate.actions import adoption, consult, decide, ignored_fields, messages, refusals, writes
from applygate.actions.actor import Actor
from applygate.actions.decide import Action, Attempt, Decision
from applygate.actions.outcomes import Applied, Refused, Waiting
from applygate.checks import causes, health
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, objects, ownership
from applygate.model.backoff import Backoff
from applygate.model.objects import Json
from applygate.probes import causes as pod_lookup

_CONFLICTS = 8
_AFTER_CONFLICT = Backoff(0.01, 0.07, jitter=1)
# No live object has this version, and the server ignores it when it creates: "only if absent".
_ABSENT = {"resourceVersion": "1"}
_AWAITING_DELETION = "waiting for the old object to be deleted"


async def apply(actor: Actor, attempt: Attempt) -> Applied | Refused | Waiting:
    """Make one try at bringing an object in line with its step. A refusal is an outcome, and not raised."""
    step, resource = attempt.step, None
    try:
        resource = await actor.resolve(step)
        return await _Writer(actor, resource, attempt).run()
    except ApiError as error:
        return messages.refused(actor.account, resource, step, error)


class _Writer:
    """One attempt's requests."""

    def __init__(self, actor: Actor, resource: Resource, attempt: Attempt) -> None:
        self._actor, self._resource, self._attempt, self._step = actor, resource, attempt, attempt.step

    async def run(self) -> Applied | Refused | Waiting:
        """Write at once where the cache allows. Else, and after each conflict, read and decide."""
        cached, refused_create = self._attempt.cached, None
        try:
            match decide.without_reading(self._attempt, self._actor.owner):
                case Action.CREATE:
                    return await self._send(self._step.body, _ABSENT)
                case Action.UPDATE if cached:
                    condition = {"uid": cached.uid, "resourceVersion": str(cached.version)}
                    return await self._send(self._step.body, condition, was_ours=True)
        except ApiError as error:
            if error.code != 409 and not refusals.is_about_content(error):
                raise
            refused_create = error if error.code != 409 and cached is None else None
        for conflicts in range(_CONFLICTS):
            live = await self._get()
            if live is None and refused_create:
                raise refused_create
            decision = await consult.before_apply(self._actor, self._resource, self._attempt, live)
            try:
                return await self._carry_out(decision, live)
            except ApiError as error:
                if error.code != 409 or refusals.is_about_content(error):
                    return await self._after_refusal(error)
                await asyncio.sleep(_AFTER_CONFLICT.pause(conflicts))
        return Waiting("it changes faster than it can be read and written", seconds=1)

    async def _carry_out(self, decision: Decision, live: Json | None) -> Applied | Refused | Waiting:
        if live is None:
            return await self._send(self._step.body, _ABSENT)
        match decision.action:
            case Action.UPDATE:
                return await self._update(live)
            case Action.NOTHING:
                fields_hash, ours = fields.fingerprint(live, self._actor.manager), self._is_ours(live)
                return Applied(live["metadata"]["uid"], fields_hash, foreign=not ours, was_ours=ours)
            case Action.AWAIT_DELETION:
                return self._wait(_AWAITING_DELETION, live)
            case Action.HOLD:
                return self._wait(f"not written, by its annotation {decision.why}", live, held=True)
            case Action.RERUN if await self._is_running(live):
                message = "waiting for the last release's run to end; delete it to cut that short"
                return self._wait(message, live, seconds=2)
            case Action.RERUN | Action.RECREATE:
                return await self._make_way(live, decision.action)
        assert decision.refused
        return decision.refused

    async def _update(self, live: Json) -> Applied:
        """Apply over a live object, after taking over its fields if another tool wrote it."""
        actor, step, ours = self._actor, self._step, self._is_ours(live)
        if (not ours or ownership.rivals(live)) and (patch := adoption.takeover(live, actor.manager)):
            # Tried first, so that a refused adoption leaves the object as it was.
            trial = ignored_fields.body_for(step, live, actor.manager)
            await actor.account.apply(self._resource, trial, actor.manager, dry=True)
            live = await actor.account.patch_metadata(self._resource, live, patch)
        condition = {key: live["metadata"][key] for key in ("uid", "resourceVersion")}
        return await self._send(ignored_fields.body_for(step, live, actor.manager), condition, was_ours=ours)

    async def _after_refusal(self, error: ApiError) -> Applied | Refused | Waiting:
        live = await self._get() if refusals.is_about_content(error) else None
        if live is None:
            raise error
        decision = await consult.after_refusal(self._actor, self._resource, self._attempt, live, error)
        return await self._carry_out(decision, live)

    async def _is_running(self, live: Json) -> bool:
        """Whether a Job or Pod is at work and will come to an end, so that it is worth waiting for."""
        if health.finished(live) or objects.dig(live, "spec", "suspend"):
            return False
        if self._step.id.group_kind == objects.POD:
            return live["spec"].get("restartPolicy") != "Always" and not causes.cannot_start([live])
        return not causes.cannot_start(await pod_lookup.pods_of(self._actor.account, live))

    async def _make_way(self, live: Json, action: Action) -> Refused | Waiting:
        """Delete the object. The next attempt creates it: the ledger still wants that, also after a kill."""
        try:
            await writes.make_way(self._actor, self._resource, self._step, live, action, dry=False)
        except ApiError as error:
            return messages.refused(self._actor.account, self._resource, self._step, error, live)
        return self._wait(_AWAITING_DELETION, live)

    def _wait(self, message: str, live: Json, *, seconds: float = 30, held: bool = False) -> Waiting:
        if self._is_ours(live):
            return Waiting(message, objects.resource_version(live), seconds, held=held)
        return Waiting(message, seconds=min(seconds, 2), held=held)  # no watch of ours will see it change

    def _is_ours(self, live: Json) -> bool:
        return ownership.owner(live) == self._actor.owner

    async def _get(self) -> Json | None:
        live = await self._actor.account.get(self._resource, *self._step.id[2:])
        if live:
            self._actor.on_reply(live)
        return live

    async def _send(self, body: Json, condition: dict[str, str], *, was_ours: bool = False) -> Applied:
        """The apply itself. The server refuses it with a 409 unless the live metadata meet the condition."""
        body["metadata"] |= condition
        brief = self._resource.group_kind in health.STATUSLESS
        reply = await self._actor.account.apply(self._resource, body, self._actor.manager, brief=brief)
        self._actor.on_reply(reply.body)
        return Applied(
            uid=reply.body["metadata"].get("uid", ""),
            fields_hash=fields.fingerprint(reply.body, self._actor.manager),
            was_ours=was_ours,
            warnings=tuple(messages.masked(warning, self._step) for warning in reply.warnings),
        )
