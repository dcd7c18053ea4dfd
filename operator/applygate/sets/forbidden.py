"""Has a set try again what it was forbidden to do, as soon as its account's rights change."""

import functools
from collections.abc import Callable

from applygate.engine.contract import Facts
from applygate.engine.engine import Engine
from applygate.kube.access import Account
from applygate.model import times
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.sets.dependencies import Dependencies
from applygate.sets.planner import Planner
from applygate.sets.rights import Rights


class ForbiddenRetries:
    """Listens for one set's rights, only while an apply, a prune, a source or a dependency is refused."""

    def __init__(
        self,
        rights: Rights | None,
        namespace: str,
        engine: Engine,
        planner: Planner,
        dependencies: Dependencies,
        clock: times.Clock,
    ) -> None:
        self._rights = rights
        self._namespace = namespace
        self._clock = clock
        self._engine = engine
        self._planner = planner
        self._dependencies = dependencies
        self._refused: list[ObjectId] = []
        self._listening: dict[tuple[str | None, str], Callable[[], None]] = {}  # by user and namespace

    def update(self, account: Account, facts: Facts) -> None:
        """Take in what a pass has found."""
        failed = (id_ for id_, each in facts.entries.items() if each.reason == Reason.FORBIDDEN)
        self._refused = [*failed, *facts.stuck]
        namespaces = {id_.namespace or self._namespace for id_ in self._refused}
        namespaces |= {node.namespace for node in self._dependencies.forbidden}
        if self._planner.again_at is not None:  # it polls only for a source that it may not read
            namespaces.add(self._namespace)
        # No role helps a set without an account outside its own namespace.
        self._listen({(account.user, each) for each in namespaces if account.confined in (None, each)})

    def close(self) -> None:
        self._listen(set())

    def _listen(self, wanted: set[tuple[str | None, str]]) -> None:
        if self._rights is None:
            return
        for key in self._listening.keys() - wanted:
            self._rights.leave(*key, self._listening.pop(key))
        for key in wanted - self._listening.keys():
            self._listening[key] = functools.partial(self._retry, key[1])
            self._rights.listen(*key, self._listening[key])

    def _retry(self, namespace: str) -> None:
        for id_ in self._refused:
            if (id_.namespace or self._namespace) == namespace:
                self._engine.hurry(id_)
        if self._planner.again_at is not None:
            self._planner.again_at = self._clock()
            self._engine.wake()
        if self._dependencies.forbidden:
            self._dependencies.look_again()
