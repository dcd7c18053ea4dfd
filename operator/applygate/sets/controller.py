"""One ManifestSet. A pass refreshes its plan, has the engine take a step, and reports what that found."""

import functools
from collections.abc import Callable, Mapping

from applygate.engine.contract import Progress, Stored
from applygate.engine.engine import Engine
from applygate.kube import access, resources
from applygate.model import conditions, inventory, manifestset, names, objects, times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle, Request, Result, is_restored
from applygate.plan import releases, steps
from applygate.sets import cascade, inputs, status
from applygate.sets.dependencies import Dependencies
from applygate.sets.planner import Planner
from applygate.sets.shared import Shared


class SetController:
    """The runtime's `Controller` for a set, and that set as a `Peer` of the others."""

    def __init__(self, shared: Shared, body: Json, wake: Callable[[], None]) -> None:
        self._shared, self._cluster, self._clock = shared, shared.tools.cluster, shared.tools.clock
        self.key = names.Key(*objects.identify(body)[2:])
        self._request, self._spec = Request.of(body), manifestset.Spec.model_validate(body["spec"])
        self._status: Json = body.get("status") or {}  # the last one that was reported
        self._version = objects.resource_version(body)  # the one that `_request` was read from
        # Deleted with `--cascade=orphan`. Once true it stays so, although the finalizer goes.
        self._orphaning = self._request.orphaning or (
            bool(self._status.get("orphaning")) and not is_restored(self._request.uid, self._status)
        )
        self._looked_back = False  # for that finalizer, in the set's earlier versions
        self._unreadable = ""  # what is wrong with the stored inventory
        try:
            stored = inputs.stored(body)
        except inventory.Unreadable as error:
            stored, self._unreadable = Stored(), str(error)
        self._engine = Engine(shared.target(self.account), self.key, shared.claims, self._clock, stored, wake)
        self._planner = Planner(self._cluster, shared.renders, self.key, wake, shared.tools.health_rules)
        self._dependencies = Dependencies(self._cluster, self.key, wake)
        self._claimed: steps.Plan | None = None  # the plan that the other sets know of
        if not self._unreadable:
            shared.claims.add(self, self.entries)

    @property
    def account(self) -> access.Account:
        return access.for_set(self._cluster.client, self.key.namespace, self._spec.service_account_name)

    @property
    def entries(self) -> Mapping[ObjectId, Entry]:
        return self._engine.entries

    @property
    def is_planned(self) -> bool:
        return self._request.deleting or self._planner.planned_for == self._request

    def retry(self, id_: ObjectId) -> None:
        self._engine.hurry(id_)

    def update(self, body: Json) -> None:
        self._request, self._spec = Request.of(body), manifestset.Spec.model_validate(body["spec"])
        self._version = objects.resource_version(body)
        self._orphaning |= self._request.orphaning
        self._engine.retarget(self._shared.target(self.account))

    def close(self) -> None:
        self._shared.claims.remove(self)
        for part in (self._engine, self._planner, self._dependencies):
            part.close()

    async def reconcile(self) -> Result:
        """One pass. The engine's tasks start only once the status that it returns is stored."""
        spec, request, last = self._spec, self._request, self._status
        if self._unreadable:
            self._status = status.unreadable(self._unreadable, request, last, self._clock())
            return Result(self._status)
        if request.deleting and (inputs.suspension(spec, request) is not None or await self._is_uninstall()):
            return Result(None, finalized=True)
        if is_restored(request.uid, last) and conditions.holds(last, "Ready"):
            # Planning and the search for objects may be slow or fail, and Ready must not stand meanwhile.
            self._status = status.restored(request, last, self._clock())
            return Result(self._status, again_at=self._clock())
        if request.deleting and spec.deletion_policy == "Delete":
            await self._look_back(request)

        plan, history = await self._plan(spec, request)
        policy = inputs.policy(spec, request, last, history, isinstance(plan, steps.Plan), self._orphaning)
        # A release that has been Ready does not fall with what it depended on; only what is pending waits.
        waiting = policy.fresh or conditions.find(last, "Ready").get("reason") == Reason.DEPENDENCY_NOT_READY
        proven = policy.succeeded and not waiting
        progress = await self._engine.step(
            plan, policy, functools.partial(self._permit, spec, request, proven)
        )
        if request.deleting and not self.entries and progress.idle:
            return Result(None, events=progress.events, finalized=True)

        pass_ = status.Pass(
            spec,
            request,
            history,
            progress.inventory,
            progress.wave,
            policy.fresh,
            self._clock(),
            self._orphaning,
        )
        self._status, deadline = status.build(progress.facts, pass_, last)
        again_at = times.earliest(
            deadline, progress.again_at, self._planner.again_at, self._dependencies.again_at
        )
        return Result(
            self._status, again_at, progress.events, functools.partial(self._start, request, progress)
        )

    async def _plan(
        self, spec: manifestset.Spec, request: Request
    ) -> tuple[steps.Plan | Obstacle, list[Json]]:
        """What should exist now, and the history with that release at its head."""
        history, now = self._status.get("history") or [], self._clock()
        if request.deleting:
            self._planner.close()
            return steps.EMPTY, history
        built = await self._planner.refresh(spec, request, self.account, self.entries, history, now)
        # Nothing is awaited from here until the engine has the plan, so other sets see both at once.
        if isinstance(built.plan, steps.Plan) and built.plan is not self._claimed:
            self._claimed = built.plan
            self._shared.claims.update(self, built.plan.steps)
        return built.plan, releases.begin(history, spec.revision, built.digest, now)

    async def _permit(
        self, spec: manifestset.Spec, request: Request, proven: bool, has_writes: bool
    ) -> Obstacle | None:
        """The dependency that the engine has to wait for, if any."""
        if spec.depends_on and not request.deleting and (has_writes or not proven):
            return await self._dependencies.obstacle(spec, self.account, self._clock())
        self._dependencies.close()
        return None

    def _start(self, request: Request, progress: Progress) -> None:
        if request is self._request:  # otherwise another pass is due, with tasks of its own
            self._engine.start(progress.tasks)

    async def _look_back(self, request: Request) -> None:
        """Before anything is deleted, find a `--cascade=orphan` that no watch event has shown."""
        if self._orphaning or self._looked_back:
            return
        if await cascade.was_orphaned(self._cluster.own, self.key, request.uid, self._version):
            self._orphaning = True
        self._looked_back = True

    async def _is_uninstall(self) -> bool:
        """Whether the set is being deleted only because its CRD is. Its objects must then stay."""
        crd = await self._cluster.own.get(resources.CRDS, "", resources.SETS.full_name, brief=True)
        return crd is None or "deletionTimestamp" in crd["metadata"]
