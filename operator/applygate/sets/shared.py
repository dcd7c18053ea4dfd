"""The objects that all ManifestSet controllers of one operator share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from applygate.claims.index import ClaimIndex
from applygate.engine.engine import Environment
from applygate.kube.access import Account
from applygate.model.limiter import FairLimiter
from applygate.observe.cache import Cache
from applygate.probes.tools import ProbeTools
from applygate.sets import states
from applygate.sets.dependants import Dependants
from applygate.sets.rollback.store import ReleaseStore
from applygate.workers.pool import Pool


@dataclass(frozen=True)
class Shared:
    """The connection, the cache, the claims and the limits of one operator process."""

    tools: ProbeTools
    cache: Cache
    claims: ClaimIndex
    renders: Pool  # the worker processes that build plans
    on_apply: Callable[[float], None]  # called with the duration of each apply
    store: ReleaseStore
    dependants: Dependants
    limiter: FairLimiter = field(default_factory=FairLimiter)  # limits the tasks that run at once
    awaited: states.Registry = field(default_factory=dict)  # the sets and gates that sets depend on

    def environment(self, account: Account) -> Environment:
        """Return the environment of an engine that acts as this account."""
        return Environment(self.tools, self.cache, self.claims, self.limiter, account, self.on_apply)
