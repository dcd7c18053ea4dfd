import time
from types import SimpleNamespace

import pytest

from applygate.claims.index import ClaimIndex
from applygate.kube import resources
from applygate.model import inventory, names, times
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId

ASKER = names.Key("shop", "asker")


def config_map(name):
    return ObjectId("", "ConfigMap", "shop", name)


class Peer:
    unplanned = None

    def __init__(self, name, *listed, may_write=True, **flags):
        self.key, self.service_account = names.Key("shop", name), "strong" if may_write else "weak"
        self.listed = {config_map(each): Entry(config_map(each), "v1", **flags) for each in listed}
        self.looks, self.retried = 0, []

    @property
    def entries(self):
        self.looks += 1
        return self.listed

    def has_seen(self, uid, generation):
        return generation <= 1

    def retry(self, id_):
        self.retried.append(id_.name)


class Account:
    def __init__(self, name):
        self._name = name

    async def may(self, *_):
        return self._name != "weak"


class StoredSets:
    def __init__(self, bodies):
        self._bodies, self.reads = bodies, 0

    async def stored_sets(self, is_known):
        self.reads += 1
        for body in self._bodies:
            if not is_known(body):
                yield body

    async def account(self, key, service_account):
        return Account(service_account)


def claims_of(*peers, stored=(), reader=None, **options):
    async def no_secrets(*_):
        return []

    cluster = SimpleNamespace(own=SimpleNamespace(list=no_secrets))
    claims = ClaimIndex(cluster, reader or StoredSets(stored), **options)
    for peer in peers:
        claims.add(peer)
        peer.looks = 0
    return claims


def stored_set(spec=(), lines=None, age=0, generation=1):
    """A set of another shard. It has no status unless it has `lines`."""
    metadata = {"namespace": "shop", "name": "other", "uid": "u", "generation": generation}
    body = {"metadata": metadata | {"creationTimestamp": times.stamp(time.time() - age)}, "spec": dict(spec)}
    return body if lines is None else body | {"status": {"observedGeneration": 1, "inventory": lines}}


def line(name, **fields):
    return inventory.encode(Entry(config_map(name), "v1", **fields))


async def interest(claims, name="a", not_before=0):
    found = await claims.interest(config_map(name), resources.CONFIG_MAPS, ASKER, not_before)
    return found and ("certain" if found.is_certain else "possible")


async def taker(claims, name):
    found = await claims.taker(config_map(name), resources.CONFIG_MAPS, ASKER)
    return found and found.name


async def test_only_the_sets_that_list_an_object_are_looked_at():
    peers = [Peer(f"set-{number}", f"object-{number}") for number in range(100)]
    assert await taker(claims_of(*peers), "object-7") == "set-7"
    assert [peer for peer in peers if peer.looks] == [peers[7]] and peers[7].retried == ["object-7"]


async def test_a_set_takes_nothing_that_it_is_dropping_or_may_not_write():
    others = Peer("asker", "a"), Peer("dropping", "a", leaving=True), Peer("weak", "a", may_write=False)
    assert await taker(claims_of(*others), "a") is None
    assert await taker(claims_of(*others, Peer("willing", "a")), "a") == "willing"


async def test_a_set_that_was_replaced_cannot_change_its_successors_claims():
    old, new = Peer("app", "a"), Peer("app", "b")
    claims = claims_of(old, new)
    claims.update(old, old.listed)
    claims.remove(old)
    assert [await taker(claims, name) for name in "ab"] == [None, "app"]
    claims.remove(new)
    assert await taker(claims, "b") is None


INLINE = {"manifestsYaml": "kind: ConfigMap\nmetadata:\n  name: a\n"}
FROM_SOURCE = {"manifestsFrom": [{"kind": "ConfigMap", "name": "source"}]}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"lines": [line("a")]}, "certain"),
        ({"lines": [line("a", state="Applied", foreign=True)]}, "certain"),
        ({"lines": ["2 a line of a newer format", line("a")]}, "certain"),
        ({"lines": [line("a", leaving=True), line("b")]}, None),
        ({"lines": [line("a")], "spec": {"serviceAccountName": "weak"}}, None),
        ({"spec": INLINE}, "possible"),
        ({"spec": FROM_SOURCE}, "possible"),
        ({"spec": FROM_SOURCE, "lines": [], "generation": 2}, "possible"),
        ({"spec": FROM_SOURCE, "lines": []}, None),
        ({"spec": {"manifestsYaml": 'x: "\\x61"'}}, "possible"),
        ({"spec": {"manifestsYaml": "x: y"}}, None),
        # A set that nothing plans is not waited for any longer, but keeps what its manifests name.
        ({"spec": FROM_SOURCE, "age": 60}, None),
        ({"spec": INLINE, "age": 60}, "certain"),
        ({"spec": {"manifestsYaml": "kind: ConfigMap\nname: a-b"}, "age": 60}, None),
    ],
)
async def test_what_a_stored_set_wants(body, expected):
    assert await interest(claims_of(stored=[stored_set(**body)])) == expected


async def test_a_set_in_memory_outranks_its_stored_status_until_a_newer_generation_is_stored():
    assert await interest(claims_of(Peer("other"), stored=[stored_set(lines=[line("a")])])) is None
    newer = stored_set(INLINE, lines=[], generation=2)
    assert await interest(claims_of(Peer("other"), stored=[newer])) == "possible"


async def test_a_diff_does_not_wait_for_sets_to_be_planned():
    assert await interest(claims_of(stored=[stored_set(FROM_SOURCE)], with_unplanned=False)) is None


async def test_one_read_serves_a_whole_prune_unless_the_read_is_older_than_the_prune():
    reader = StoredSets([])
    claims = claims_of(reader=reader)
    for name in "abc":
        await interest(claims, name)
    assert reader.reads == 1
    await interest(claims, not_before=time.time() + 1)
    assert reader.reads == 2
