"""What a test does with an Application, and what it expects of one."""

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
        """Until the tests of earlier turns have ended."""
        futures.wait(self._earlier)

    def begin(self, *bodies, files=None):
        """Commit, and begin to sync."""
        self.commit(*bodies, files=files)
        self.sync()

    def ends(self, phase):
        """The sync must end in this phase. Returns all that it says."""
        state = self.finished()
        assert state["phase"] == phase, self.describe()
        results = state["syncResult"].get("resources") or ()
        return "\n".join([state["message"], *(each.get("message", "") for each in results)])

    def release(self, *bodies, files=None):
        """Commit, and sync with success. Returns the commit."""
        self.begin(*bodies, files=files)
        self.ends("Succeeded")
        return self.revision

    def held_by(self, resource, reason):
        """Until the sync still waits for a set or gate, after Argo CD has seen this reason. Returns it."""
        name = f"{resource['kind']}/{resource['metadata']['name']}"
        self.until(lambda: name in self.operation().get("message", ""))
        body = self.space.reason(resource, reason)
        self.until(lambda: reason in _messages(self.refreshed()))
        self.refreshed()  # which has the controller go over the sync once more
        assert self.operation()["phase"] == "Running" and name in self.operation()["message"], self.describe()
        return body

    def becomes(self, health, *words):
        """Until the Application has this health, with these words in the message of a resource."""

        def holds():
            if self.status().get("health", {}).get("status") != health:
                return False
            # Argo CD follows a change of health by itself, but not one of words alone.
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
