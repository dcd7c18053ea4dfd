"""`kubectl delete --cascade=orphan`, whose finalizer the garbage collector removes at once."""

from tests.support import manifests as m
from tests.support.waiting import until


def test_a_cascade_orphan_is_honoured_even_if_the_operator_was_down(alone):
    sets = {name: alone.set(name, m.config_map(name)) for name in ("seen", "missed", "plain")}
    for each in sets.values():
        assert alone.ready(each)["status"]["observedUID"] == each["metadata"]["uid"]
    alone.kubectl("delete", "mset", "seen", "--cascade=orphan", "--timeout=45s")

    alone.operator.kill()
    alone.kubectl("delete", "mset", "missed", "--cascade=orphan", "--wait=false")
    alone.delete(sets["plain"])
    until(lambda: "orphan" not in alone.get(sets["missed"])["metadata"]["finalizers"])
    for name in ("missed", "plain"):
        for value in "123":
            alone.annotate(sets[name], "example.com/later", value)
    alone.operator.start()
    for each in sets.values():
        alone.gone(each)
    left = {name: alone.get(m.config_map(name)) for name in sets}
    assert left.pop("plain") is None
    assert [each["metadata"].get("labels") for each in left.values()] == [None, None]
