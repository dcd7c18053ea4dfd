"""Steps and assertions for tests that sync ManifestSets and WaitGates through Argo CD."""

from concurrent import futures

from tests.support import argocd
from tests.support import manifests as m


def mset(name, *bodies, **spec):
    return m.obj(m.API, "ManifestSet", name, spec={"manifests": list(bodies)} | spec)


def gate(name, *checks, **spec):
    return m.obj(m.API, "WaitGate", name, spec={"checks": list(checks)} | spec)


def in_wave(number, body):
    notes = body["metadata"].get("annotations", {}) | {"argocd.argoproj.io/sync-wave": str(number)}
    return body | {"metadata": body["metadata"] | {"annotations": notes}}


class Story(argocd.Application):
    """An Application whose destination is a test's `space`."""

    def __init__(self, argo, space, earlier, *options):
        super().__init__(argo, space.name, *options)
        self.space, self._earlier = space, earlier

    def await_turn(self):
        """Wait until the tests of earlier turns have ended."""
        futures.wait(self._earlier)

    def begin(self, *bodies, files=None):
        """Commit, and begin to sync."""
        self.commit(*bodies, files=files)
        self.sync()

    def ends(self, phase):
        """Assert that the sync ends in this phase, and return all its messages."""
        state = self.finished()
        assert state["phase"] == phase, self.describe()
        results = state["syncResult"].get("resources") or ()
        return "\n".join([state["message"], *(each.get("message", "") for each in results)])

    def release(self, *bodies, files=None):
        """Commit, assert that the sync succeeds, and return the commit."""
        self.begin(*bodies, files=files)
        self.ends("Succeeded")
        return self.revision

    def held_by(self, resource, reason):
        """Assert that the sync is waiting for a set or gate with this reason, and return that resource."""
        name = f"{resource['kind']}/{resource['metadata']['name']}"
        self.until(lambda: name in self.operation().get("message", ""))
        body = self.space.reason(resource, reason)
        self.until(lambda: reason in _messages(self.refreshed()))
        self.refreshed()  # makes the controller evaluate the sync once more
        assert self.operation()["phase"] == "Running" and name in self.operation()["message"], self.describe()
        return body

    def becomes(self, health, *words):
        """Wait until the Application has this health, with these words in the message of a resource."""

        def holds():
            if self.status().get("health", {}).get("status") != health:
                return False
            # Argo CD notices a change of health by itself, but not a change of only the message.
            status = self.refreshed()
            return status["health"]["status"] == health and all(each in _messages(status) for each in words)

        self.until(holds)

    def settled(self, *sets):
        for name in sets:
            self.space.ready(mset(name))

    def out_of_sync(self):
        resources = self.refreshed()["resources"]
        return [f"{each['kind']}/{each['name']}" for each in resources if each.get("status") != "Synced"]

    def uids(self, *bodies):
        return [(self.space.get(each) or {"metadata": {}})["metadata"].get("uid") for each in bodies]


def _messages(status):
    return "\n".join(each.get("health", {}).get("message", "") for each in status.get("resources", ()))
