"""Released parts of the ManifestSet adapter, whose shape has changed, in terms of today's."""

from collections.abc import Callable, Mapping

from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.resources import Resource
from applygate.model import manifestset, names
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.results import Obstacle, Request
from applygate.plan import builder, releases, steps
from applygate.sets import survey
from applygate.sets.claims import SetClaims
from applygate.sets.planner import Planner
from applygate.workers import pool


class Peers(SetClaims):
    """Was `sets.peers.Peers`, whose callers put sets into `local` themselves."""

    async def taker(self, id_: ObjectId, resource: Resource, asker: names.Key) -> names.Key | None:
        for peer in list(self.local.values()):
            self.add(peer, peer.entries)
        self._findings = await survey.take(self._cluster, None, self._elsewhere, self._is_known)
        return await super().taker(id_, resource, asker)


class Intake:
    """Was `sets.intake.Intake`, which kept the history and the last good plan as well."""

    def __init__(
        self, cluster: Cluster, workers: pool.Pool, key: names.Key, wake: Callable[[], None]
    ) -> None:
        self._planner = Planner(cluster, workers, key, wake)
        self._built: builder.Built | None = None
        self.plan: steps.Plan | None = None
        self.obstacle: Obstacle | None = None
        self.history: list[Json] = []
        self.again_at: float | None = None
        self.taken: Request | None = None

    def close(self) -> None:
        self._planner.close()

    async def refresh(
        self,
        spec: manifestset.Spec,
        request: Request,
        account: Account,
        entries: Mapping[ObjectId, Entry],
        now: float,
    ) -> bool:
        built = await self._planner.refresh(spec, request, account, entries, self.history, now)
        changed, self._built = built is not self._built, built
        if isinstance(built.plan, Obstacle):
            self.obstacle = built.plan
        else:
            self.plan, self.obstacle = built.plan, None
        self.history = releases.begin(self.history, spec.revision, built.digest, now)
        self.again_at, self.taken = self._planner.again_at, request
        return changed
