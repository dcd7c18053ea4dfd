"""Where an engine works: a cluster, and the account that it acts as there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from applygate.actions.actor import Actor, Adopt, Claims
from applygate.actions.performer import Performer
from applygate.kube.access import Account
from applygate.model import inventory, names
from applygate.model.objects import ObjectId
from applygate.observe.cache import Cache
from applygate.observe.observer import Listener, Observer
from applygate.probes.tools import Tools
from applygate.workers.slots import Slots


@dataclass(frozen=True)
class Target:
    """An engine's only way to a cluster. All but the account is shared among the engines of a process."""

    tools: Tools
    cache: Cache
    slots: Slots  # limits the tasks that run at once
    account: Account
    on_apply: Callable[[float], None] = lambda seconds: None  # told how long each apply took

    def observer(
        self, owner: names.Key, listener: Listener, endings: Mapping[ObjectId, inventory.Outcome]
    ) -> Observer:
        """What sees this owner's objects."""
        return Observer(self.tools, self.cache, names.owner_value(owner), listener, endings)

    def performer(self, owner: names.Key, claims: Claims, adopt: Adopt, observer: Observer) -> Performer:
        """What writes them, and shows the observer each reply."""
        actor = Actor(self.tools.cluster, claims, owner, self.account, adopt, observer.put)
        return Performer(actor, self.on_apply)
