"""Random edits, refusals, outside changes and kills, against a model of what must come of them."""

import contextlib
import os
import random

import pytest

from applygate.model import names
from applygate.sandbox import api
from tests.support import admission
from tests.support import manifests as m
from tests.support.faulty import revive
from tests.support.promises import condition, entries, is_true
from tests.support.releases import SECRETS, archives
from tests.support.second_server import second_server
from tests.support.waiting import until

NAMES = [f"map-{number}" for number in range(12)]
OWNER = "applygate.dev/set"
POISON = "poison"
SEEDS = [int(each) for each in os.environ.get("APPLYGATE_SEEDS", "1 2").split()]


def kill_at_a_write(space, dice, most):
    """Have the operator killed at one of its next writes, just before or just after the server does it."""
    writes, how = iter(range(dice.randint(0, most))), dice.choice(["lose", "cut"])

    def fault(request):
        if request.method == "GET" or next(writes, None) is not None:
            return None
        space.operator.process.kill()
        return how

    space.proxy.fault = fault


class World:
    def __init__(self, space, dice):
        self.space, self.dice = space, dice
        self.specs = {"left": {}, "right": {}}  # for each set: name -> (value, wave)
        self.foreign = {}  # name -> UID
        self.values = iter(range(1_000_000))

    def send(self, which):
        bodies = [
            m.config_map(name, {"value": value}, notes=m.wave(wave))
            for name, (value, wave) in self.specs[which].items()
        ]
        return self.space.set(which, *bodies, allowEmpty=True, adopt=True, maxPrune="100%")

    def free(self):
        return [name for name in NAMES if not any(name in spec for spec in self.specs.values())]

    def some(self, names):
        return self.dice.sample(sorted(names), min(len(names), self.dice.randint(1, 3)))

    def add(self, which):
        for name in self.some(self.free()):
            self.specs[which][name] = str(next(self.values)), self.dice.randint(0, 2)
            self.foreign.pop(name, None)  # it is adopted, and may be pruned from then on
        self.send(which)

    def edit(self, which, value=None):
        for name in self.some(self.specs[which]):
            self.specs[which][name] = value or str(next(self.values)), self.dice.randint(0, 2)
        self.send(which)

    def poison(self, which):
        self.edit(which, POISON)

    def remove(self, which):
        for name in self.some(self.specs[which]):
            del self.specs[which][name]
        self.send(which)

    def move(self, which):
        other = next(each for each in self.specs if each != which)
        for name in self.some(self.specs[which]):
            self.specs[other][name] = self.specs[which].pop(name)
        for each in self.dice.sample(sorted(self.specs), 2):
            self.send(each)

    def tamper(self, which):
        for name in self.some(self.specs[which]):
            with contextlib.suppress(api.StatusError):  # it may not be there yet
                if self.dice.random() < 0.5:
                    self.space.delete(m.config_map(name))
                else:
                    self.space.patch(m.config_map(name), {"data": {"value": "tampered"}})

    def squat(self, _):
        """Someone else takes a name that a set has just given up, perhaps before its prune."""
        for name in self.some(self.settled_free()):
            with contextlib.suppress(api.StatusError):
                self.space.delete(m.config_map(name))
            self.foreign[name] = self.space.apply(m.config_map(name, {"value": "theirs"}))["metadata"]["uid"]

    def settled_free(self):
        """Names for which no apply can still be on its way: that would rightly adopt the squatter."""
        bodies = [self.space.get(m.obj(m.API, "ManifestSet", which)) for which in self.specs]
        if any(body["status"]["observedGeneration"] != body["metadata"]["generation"] for body in bodies):
            return []
        return self.free()

    def kill(self, _):
        space = self.space
        kill_at_a_write(space, self.dice, 5)
        which = max(self.specs, key=lambda each: len(self.specs[each]))
        self.add(which)
        self.edit(which)
        # How many writes these cause is not ours to say, so they draw no dice.
        until(lambda: space.request_again(self.send(which)) and not space.operator.is_running)
        self.remove(which)
        revive(space)

    def settle(self):
        """A poisoned set must say so. Then the poison goes, and the cluster must equal the specs."""
        space = self.space
        for which, spec in self.specs.items():
            if poisoned := {name for name, (value, _) in spec.items() if value == POISON}:
                body = space.wait(self.send(which), lambda body: is_true(body, "Stalled"))
                assert condition(body, "Ready")["reason"] == "ApplyFailed"
                for name in poisoned:
                    spec[name] = str(next(self.values)), spec[name][1]
        sets = [self.send(which) for which in self.specs]
        wanted = {
            name: (f"{space.name}/{which}", value)
            for which, spec in self.specs.items()
            for name, (value, _) in spec.items()
        }

        def actual():
            return {
                each["metadata"]["name"]: (each["metadata"]["annotations"][OWNER], each["data"]["value"])
                for each in space.list("v1", "ConfigMap", "labelSelector=applygate.dev/owner")
            }

        for body, spec in zip(sets, self.specs.values(), strict=True):
            space.wait(
                body,
                lambda body, spec=spec: (
                    is_true(body, "Ready") and {id_.name for id_ in entries(body)} == spec.keys()
                ),
            )
        until(lambda: actual() == wanted, say=lambda: f"{actual()} is not {wanted}")
        for name, uid in self.foreign.items():
            assert space.get(m.config_map(name))["metadata"]["uid"] == uid
        # What has no owner label is a squatter's, or nothing was left behind.
        unowned = space.list("v1", "ConfigMap", "labelSelector=!applygate.dev/owner")
        assert {each["metadata"]["name"] for each in unowned} & set(NAMES) == self.foreign.keys()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_cluster_ends_up_as_the_specs_say(proxied, seed):
    """The fixture holds every status write against the promises."""
    admission.policy(proxied, f"object.data.value != '{POISON}'", "'poisoned'")
    dice = random.Random(seed)
    world = World(proxied, dice)
    moves = [world.add] * 3 + [world.edit, world.poison, world.remove, world.move, world.tamper, world.squat]
    for which in world.specs:
        world.add(which)
    for _ in range(3):
        for move in dice.sample([world.kill, *dice.choices(moves, k=20)], 21):
            which = dice.choice(sorted(world.specs))
            move(which)
            if dice.random() < 0.4:  # otherwise the next move comes while this one is under way
                proxied.wait(m.obj(m.API, "ManifestSet", which), lambda body: True)
        world.settle()
    for which in world.specs:
        proxied.delete(m.obj(m.API, "ManifestSet", which))
    for which in world.specs:
        proxied.gone(m.obj(m.API, "ManifestSet", which))
    left = {each["metadata"]["name"] for each in proxied.list("v1", "ConfigMap")} & set(NAMES)
    assert left == world.foreign.keys()


@pytest.fixture(scope="module")
def second(installed):
    with second_server(installed) as server:
        server.lag = 0.05
        yield server


class Releases:
    """One set's good and bad releases. Each move ends when the cluster holds the one that is to run."""

    def __init__(self, space, dice):
        self.space, self.dice, self.resource = space, dice, m.obj(m.API, "ManifestSet", "app")
        self.good, self.running, self.number = {}, None, 0  # the content of each good release, by number
        self.fields = {}  # of the set's CRD

    def send(self, bodies):
        self.number += 1
        settings = {"onFailure": "Rollback", "keepReleases": 2, "serviceAccountName": "deployer"}
        self.space.set("app", *bodies, revision=str(self.number), **settings)

    def custom_objects(self):
        """A CRD with one more field than before, and an object that sets the field."""
        field = f"field{self.number}"
        self.fields[field] = {"type": "string"}
        schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": self.fields}}}
        widget = m.obj(f"{self.space.group}/v1", "Widget", "w", spec={field: "set"})
        return [m.crd(self.space.group, schema=schema), widget]

    def ship(self, poisoned=False, pushes=1):
        content = dict.fromkeys(self.dice.sample(NAMES, 3), str(self.number + 1))
        bodies = [m.config_map(name, {"value": value}) for name, value in content.items()]
        bodies += [
            m.config_map(self.dice.choice(sorted(set(NAMES) - set(content))), {"value": POISON})
        ] * poisoned
        bodies += self.custom_objects()
        for _ in range(pushes):
            self.send(bodies)
        if not poisoned:
            self.good[self.number], self.running = content, self.number
        self.settle()
        assert (condition(self.space.get(self.resource), "Applied")["status"] == "False") == poisoned

    def ship_bad(self):
        self.ship(poisoned=True)

    def push_bad_twice(self):
        self.ship(poisoned=True, pushes=2)

    def lose_archive(self):
        """Only the release of the spec can be stored again, so that one must run."""
        if self.running != self.number:
            self.ship()
        latest = self.space.get(self.resource)["status"]["history"][0]["sha256"][:16]
        self.space.api.request("DELETE", f"{SECRETS}?labelSelector={names.ARCHIVE}={latest}")
        self.settle()

    def roll_back(self):
        history = self.space.get(self.resource)["status"]["history"]
        chosen = self.dice.choice([each for each in history if "sha256" in each])
        self.running = int(chosen["revision"])
        self.space.annotate(self.resource, names.ROLLBACK_TO, f"{chosen['number']} {self.dice.random()}")
        self.settle()

    def tamper(self):
        self.space.delete(m.config_map(self.dice.choice(sorted(self.good[self.running]))))
        self.settle()

    def settle(self):
        def is_settled():
            if not self.space.operator.is_running:
                revive(self.space)
            body = self.space.get(self.resource)
            status, asked = body["status"], body["metadata"].get("annotations", {}).get(names.ROLLBACK_TO)
            if (status["observedGeneration"], status.get("lastHandledRollback")) != (self.number, asked):
                return False
            done = is_true(body, "Ready") or status.get("rollback", {}).get("state") == "Succeeded"
            # A push that the operator never saw gets no number, so releases are known by their revisions.
            revisions = {each["number"]: int(each["revision"]) for each in status["history"]}
            named = {
                int(each["revision"]): each["sha256"][:16] for each in status["history"] if "sha256" in each
            }
            found = sorted(each["metadata"]["labels"][names.ARCHIVE] for each in archives(self.space))
            live = self.space.list("v1", "ConfigMap", f"labelSelector={names.OWNER}")
            return (
                done
                and revisions.get(status.get("rolledBackTo"), self.number) == self.running
                and self.running in named
                and found == sorted(named.values())
                and {each["metadata"]["name"]: each["data"]["value"] for each in live}
                == self.good[self.running]
            )

        until(is_settled, say=lambda: f"{self.running} should run: {self.space.get(self.resource)['status']}")


@pytest.mark.parametrize("seed", SEEDS)
def test_rollbacks_and_stored_releases_survive_a_kill_at_any_write(proxied, second, seed):
    """The operator's requests go to either of two API servers, of which one lags."""
    balancer = random.Random(seed)
    proxied.proxy.upstream = lambda: balancer.choice([proxied.plane.server, second.server])
    proxied.account()
    admission.policy(proxied, f"object.data.value != '{POISON}'", "'poisoned'")
    dice = random.Random(seed)
    world = Releases(proxied, dice)
    world.ship()
    moves = [world.ship, world.roll_back, world.tamper] * 2
    for move in dice.sample([*moves, world.ship_bad, world.push_bad_twice, world.lose_archive], 9):
        kill_at_a_write(proxied, dice, 24)  # a move takes up to some 15 writes, so some are left whole
        move()
    proxied.delete(world.resource)

    def is_gone():
        if not proxied.operator.is_running:
            revive(proxied)
        return proxied.get(world.resource) is None

    until(is_gone)
    assert not archives(proxied) and not proxied.list("v1", "ConfigMap", f"labelSelector={names.OWNER}")
