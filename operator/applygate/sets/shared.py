"""What all the sets of one operator share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from applygate.claims.index import SetClaims
from applygate.engine.target import Target
from applygate.kube.access import Account
from applygate.observe.cache import Cache
from applygate.probes.tools import Tools
from applygate.sets import states
from applygate.sets.dependants import Dependants
from applygate.sets.rights import Rights
from applygate.sets.rollback.store import ReleaseStore
from applygate.workers.pool import Pool
from applygate.workers.slots import Slots


@dataclass(frozen=True)
class Shared:
    """The connection, the cache, the claims and the limits of one process."""

    tools: Tools
    cache: Cache
    claims: SetClaims
    renders: Pool  # the workers that build plans
    slots: Slots  # limits the tasks that run at once
    on_apply: Callable[[float], None]  # told how long each apply took
    store: ReleaseStore
    rights: Rights | None = None  # without it, what is Forbidden waits out its back-off
    dependants: Dependants | None = None  # without it, no deletion is warned of
    awaited: states.Registry = field(default_factory=dict)  # the sets and gates that sets wait for

    def target(self, account: Account) -> Target:
        """The engine's way to this cluster, as one account."""
        return Target(self.tools, self.cache, self.slots, account, self.on_apply)
