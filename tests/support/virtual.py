"""Real set controllers and engines on a virtual clock, with a scripted observer and performer.

The script says how each task ends and what observation sees. It knows nothing of the Kubernetes API: whatever
depends on the API is tested on the real server.
"""

import asyncio
import itertools
from types import SimpleNamespace

from applygate.actions import decide, outcomes, recover
from applygate.checks.health import Health
from applygate.claims.index import ClaimIndex
from applygate.kube.errors import ApiError
from applygate.model import names
from applygate.model.limiter import FairLimiter
from applygate.model.reasons import Reason
from applygate.observe.cache import Summary
from applygate.runtime.queue import WorkQueue
from applygate.sets.controller import SetController
from applygate.sets.rollback.store import ReleaseStore
from tests.support import manifests as m
from tests.support import promises

EPOCH = 1_900_000_000.0
TASK_SECONDS = 0.01


class World:
    """Objects go by their names. Times are the virtual loop's, which starts at 0."""

    def __init__(self):
        self._loop = asyncio.get_running_loop()
        self._versions = itertools.count(1)
        self.cache = {}  # name -> Summary, of what exists
        self.applied = {}  # name -> the body that was last applied
        self.watchable = True
        self.health = {}  # name -> a state, or a Health; Current by default
        self.outcomes = {}  # (verb, name) -> how such a task ends, in place of success
        self.tasks = []  # (time, verb, name)
        self.searches = []  # what the next searches by label find
        self.observers, self.sets = [], []

        async def nothing(*_, **__):
            return None

        async def installed(*_, **__):
            return {"metadata": {}}

        async def none(*_, **__):
            return []

        own = SimpleNamespace(get=installed, list=none)
        cluster = SimpleNamespace(
            client=None, catalog=SimpleNamespace(resolve=nothing), own=own, reader_for=lambda *_: own
        )
        silent = SimpleNamespace(start=lambda: None, close=lambda: None)
        cluster.namespaces, cluster.watches = (), SimpleNamespace(subscribe=lambda *_: silent)
        self.tools = SimpleNamespace(cluster=cluster, clock=lambda: EPOCH + self.now, health_rules=())
        self.store = Store()
        self.dependants = SimpleNamespace(note=lambda body: None, forget=lambda uid: None)
        self.claims, self.limiter = ClaimIndex(cluster, None), FairLimiter()
        self.renders, self.account, self.awaited = None, None, {}

    @property
    def now(self):
        return round(self._loop.time(), 6)

    def times(self, verb, name=None):
        return [at for at, *task in self.tasks if task[0] == verb and name in (None, task[1])]

    def set(self, *bodies, name="app", status=None, **spec):
        self.sets.append(Set(self, name, bodies, spec, status))
        return self.sets[-1]

    def change(self, name, **changes):
        """Someone else changes an object, or with no changes deletes it."""
        before = self.cache.pop(name)
        if changes:
            self.cache[name] = before._replace(version=next(self._versions), **changes)
        self.announce(name)

    def turn(self, name, state):
        self.health[name] = state
        self.announce(name)

    def announce(self, name):
        for observer in self.observers:
            for id_ in observer.listed:
                if id_.name == name and self.watchable:
                    observer.listener.on_object(id_, True)

    def write(self, name, owner):
        uid = self.cache[name].uid if name in self.cache else f"uid-{next(self._versions)}"
        self.cache[name] = Summary(
            next(self._versions), uid, owner, "applied", Health("Current"), True, None, True, False, None
        )
        return outcomes.Applied(uid, "applied")

    async def close(self):
        for each in self.sets:
            await each.kill()

    # As `Shared` and as `Environment`

    def environment(self, account):
        return self

    def observer(self, owner, listener, endings):
        self.observers.append(_Observer(self, listener))
        return self.observers[-1]

    def performer(self, owner, adopt, observer):
        return _Performer(self, names.owner_value(owner))


class Store(ReleaseStore):
    """The real store, over Secrets in a dictionary. Creating a Secret that exists is a conflict."""

    def __init__(self):
        own = SimpleNamespace(create=self._create, list=self._select, delete=self._delete)
        super().__init__(SimpleNamespace(own=own), "applygate-system")
        self.secrets, self.seconds = {}, TASK_SECONDS
        self.error = None  # raised in place of a create
        self.lost_replies = 0  # how many creates succeed and still raise

    @property
    def archives(self):
        return {each["metadata"]["labels"][names.ARCHIVE] for each in self.secrets.values()}

    async def _create(self, resource, body, *_, **__):
        await asyncio.sleep(self.seconds)
        if self.error:
            raise self.error
        if body["metadata"]["name"] in self.secrets:
            raise ApiError(409, "already exists", "AlreadyExists")
        self.secrets[body["metadata"]["name"]] = body
        if self.lost_replies:
            self.lost_replies -= 1
            raise ApiError(0, "no reply")

    async def _select(self, resource, namespace, query, **_):
        wanted = dict(each.split("=") for each in query["labelSelector"].split(","))
        return [
            each for each in self.secrets.values() if wanted.items() <= each["metadata"]["labels"].items()
        ]

    async def _delete(self, resource, body, *_):
        del self.secrets[body["metadata"]["name"]]


def _health(scripted):
    return scripted if isinstance(scripted, Health) else Health(scripted)


class _Observer:
    def __init__(self, world, listener):
        self._world, self.listener, self.objects = world, listener, self
        self.health, self.over, self.due, self.listed, self.awaited = {}, set(), None, [], []
        self.old_statuses, self.unserved = {}, {}

    def get(self, id_):
        return self._world.cache.get(id_.name) if self._world.watchable else None

    def is_watched(self, id_):
        return self._world.watchable

    async def refresh(self, account, entries, uids, planned, now):
        world, self.listed = self._world, list(entries)
        self._versions = {name: summary.version for name, summary in world.cache.items()}
        self.health = {
            id_: _health(world.health.get(id_.name, "Current") if id_.name in world.cache else "NotFound")
            for id_, entry in entries.items()
            if entry.is_planned and (entry.state == "Applied" or id_.name in world.cache)
        }
        self.health |= {
            id_: Health("Current") for id_ in self.health if id_ in planned and planned[id_].skip_health
        }

    def version_judged(self, id_):
        return self._versions.get(id_.name, 0)

    def is_behind(self, id_):
        return False

    def ending(self, entry, uids):
        return None

    def await_kinds(self, ids):
        self.awaited = list(ids)

    def close(self):
        self._world.observers.remove(self)


class _Performer:
    def __init__(self, world, owner):
        self._world, self._owner = world, owner

    async def _scripted(self, verb, name):
        self._world.tasks.append((self._world.now, verb, name))
        await asyncio.sleep(TASK_SECONDS)
        return self._world.outcomes.get((verb, name))

    async def apply(self, attempt):
        name = attempt.step.id.name
        verb = "redo" if attempt.redo else "apply"
        if scripted := await self._scripted(verb, name):
            return scripted
        self._world.applied[name] = attempt.step.body
        return self._world.write(name, self._owner)

    async def preflight(self, attempt, coming):
        return await self._scripted("preflight", attempt.step.id.name) or outcomes.Passed()

    async def foresee(self, removal):
        return decide.Action.PRUNE if removal.entry.id.name in self._world.cache else decide.Action.NOTHING

    async def inspect(self, attempt, version, entry, additions):
        return await self._scripted("inspect", attempt.step.id.name) or outcomes.DriftResult(
            version, "it was changed", other_content="it was changed"
        )

    async def remove(self, removal):
        name = removal.entry.id.name
        if scripted := await self._scripted(removal.mode.name.lower(), name):
            return scripted
        if removal.mode == decide.Mode.LOOK and name in self._world.cache:
            return outcomes.Waiting("")
        if removal.mode == decide.Mode.DELETE and not removal.entry.keep:
            was_there = self._world.cache.pop(name, None)
            return outcomes.Gone(was_there and outcomes.Notice(Reason.PRUNED, name))
        return outcomes.Gone()

    async def recover(self):
        return self._world.searches.pop(0) if self._world.searches else recover.Recovered([])


class Set:
    """One controller behind the real work queue. Every status that it reports is held to the promises."""

    def __init__(self, world, name, bodies, spec, status):
        self._world, self._name = world, name
        self.metadata = {"namespace": "shop", "name": name, "generation": 1, "annotations": {}}
        self.spec = {"manifests": list(bodies)} | spec
        self.status = status or {"observedGeneration": -1}
        self.events, self.passes, self.finalized, self.store_fails = [], 0, False, False
        self._errors = []
        self.start()

    @property
    def body(self):
        return m.obj(m.API, "ManifestSet", "") | {
            "metadata": self.metadata,
            "spec": self.spec,
            "status": self.status,
        }

    @property
    def state(self):
        """Ready's reason, with ` stalled` after it if it is."""
        stalled = " stalled" * promises.is_true(self.body, "Stalled")
        return promises.condition(self.body, "Ready").get("reason", "") + stalled

    def start(self):
        self._queue = WorkQueue(self._pass)
        self.controller = SetController(self._world, self.body, lambda: self._queue.add(self._name))
        self._queue.add(self._name)

    async def kill(self):
        await self._queue.close()
        if self.controller:
            self.controller.close()
        self.controller = None
        if self._errors:
            raise self._errors[0]

    def edit(self, *bodies, **spec):
        self.spec = self.spec | ({"manifests": list(bodies)} if bodies else {}) | spec
        self._update(generation=self.metadata["generation"] + 1)

    def annotate(self, key, value):
        self._update(annotations=self.metadata["annotations"] | {key: value})

    def delete(self):
        self._update(generation=self.metadata["generation"] + 1, deletionTimestamp="2030-01-01T00:00:00Z")

    def _update(self, **metadata):
        self.metadata = self.metadata | metadata
        self.controller.update(self.body)
        self._queue.add(self._name)

    async def _pass(self, _):
        self.passes += 1
        try:
            result = await self.controller.reconcile()
            if result.status and not self.store_fails:
                promises.check(self.body | {"status": result.status}, self.body)
        except Exception as error:
            self._errors.append(error)  # the queue would only retry it
            return None
        if self.store_fails:
            raise ConnectionError
        self.status, self.finalized = result.status or self.status, result.finalized
        self.events += result.events
        if result.after_store:
            result.after_store()
        return result.again_at and result.again_at - self._world.tools.clock()
