"""An exception in one subscriber of a shared watch does not affect the others."""

from applygate.kube import resources, watches
from applygate.kube.stream import Scope


def test_a_listener_that_raises_looks_again_and_the_others_hear_the_event():
    heard, shared, scope = [], watches.Watches(None, 60), Scope(resources.SECRETS)

    def broken(type_, body):
        heard.append(("broken", type_))
        raise KeyError

    shared.subscribe(scope, "a", broken)
    shared.subscribe(scope, None, lambda type_, body: heard.append(("sound", type_)))
    shared.shared[scope].on_event("ADDED", {"metadata": {"name": "a"}})
    assert heard == [("broken", "ADDED"), ("broken", "SYNC"), ("sound", "ADDED")]
