from types import SimpleNamespace

from applygate.claims.index import SetClaims
from applygate.kube import resources
from applygate.model import names
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId

ASKER = names.Key("shop", "asker")


def config_map(name):
    return ObjectId("", "ConfigMap", "shop", name)


class Peer:
    def __init__(self, name, *listed, may_write=True, **flags):
        async def may(*_):
            return may_write

        self.key, self.account = names.Key("shop", name), SimpleNamespace(may=may)
        self.listed = {config_map(each): Entry(config_map(each), "v1", **flags) for each in listed}
        self.looks, self.retried = 0, []

    @property
    def entries(self):
        self.looks += 1
        return self.listed

    def retry(self, id_):
        self.retried.append(id_.name)


def claims_of(*peers):
    async def no_secrets(*_):
        return []

    claims = SetClaims(SimpleNamespace(own=SimpleNamespace(list=no_secrets)))
    for peer in peers:
        claims.add(peer, peer.listed)
    return claims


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
