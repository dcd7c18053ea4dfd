"""Over histories of edits, what `applygate diff` predicts is what the operator then does.

`TwoSets.play_round` makes that comparison. The first histories are written out, for the cases that take
several steps to reach. The others are random.
"""

import os
import random

import pytest

from applygate.model import names
from tests.cli.two_sets import ACCOUNTS, OBJECTS, TwoSets, manifest

SEEDS = [int(each) for each in os.environ.get("APPLYGATE_SEEDS", "1 2").split()]
ROUNDS = 8
BY_HAND = {"data": {"value": "by hand"}}


def test_a_history_of_jobs(space):
    file = TwoSets(space)
    left, right = file.sets.values()
    file.write("left", "job", "job-rerun")
    file.write("right", "job-recreated", flaw="fail")
    file.play_round()

    space.delete(manifest("job"))
    left.revision += 1
    right.request += 1
    assert file.play_round() == {"left": {"job-rerun": "rerun"}, "right": {"job-recreated": "rerun"}}

    left.account, right.account = "no-delete", "no-create"
    file.write("left", "job")
    file.write("right", "job-recreated")
    assert file.play_round() == {
        "left": {"job": "create", "job-rerun": "refused"},
        "right": {"job-recreated": "refused"},
    }

    del left.manifests["job-rerun"]
    right.account = "able"
    file.write("right", "job-recreated")
    assert file.play_round() == {"left": {"job-rerun": "refused"}, "right": {"job-recreated": "recreate"}}


def test_a_recreation_goes_ahead_once_the_account_may_create(space):
    file = TwoSets(space)
    left = file.sets["left"]
    file.write("left", "job-recreated")
    file.play_round()

    left.account = "no-create"
    file.write("left", "job-recreated")
    assert file.play_round()["left"] == {"job-recreated": "refused"}

    left.account = "able"
    assert file.play_round()["left"] == {"job-recreated": "recreate"}


def test_a_history_of_drift_and_ownership(space):
    file = TwoSets(space)
    left, right = file.sets.values()
    left.drift = "Report"
    space.apply(manifest("map", 0), manager="kubectl")
    space.apply(manifest("seed", 0), manager="kubectl")
    file.write("left", "map", "service", "seed")
    file.write("right", "other-map", "late-map", "kept", "frozen")
    assert file.play_round()["left"] == {"map": "refused", "service": "create"}
    left.adopt = True
    assert file.play_round()["left"] == {"map": "change"}

    space.patch(manifest("map"), BY_HAND)
    space.delete(manifest("service"))
    space.annotate(manifest("late-map"), names.SUSPEND, "by hand")
    del right.manifests["kept"], right.manifests["late-map"]
    assert file.play_round() == {
        "left": {"map": "held", "service": "held"},
        "right": {"kept": "release", "late-map": "held"},
    }

    space.annotate(manifest("late-map"), names.SUSPEND, None)
    file.move("other-map", "left")
    assert file.play_round() == {
        "left": {"map": "change", "service": "create", "other-map": "change"},
        "right": {"other-map": "move", "late-map": "prune"},
    }

    left.prune = False
    del left.manifests["map"], left.manifests["seed"]
    file.write("right", "frozen")
    assert file.play_round() == {"left": {"map": "release"}, "right": {"frozen": "refused"}}


class Moves:
    """Random changes to one set of the file, and to its live objects."""

    def __init__(self, file, which, dice):
        self.file, self.which, self.dice = file, which, dice
        self.space, self.written = file.space, file.sets[which]

    def some(self, objects, most=2):
        return self.dice.sample(sorted(objects), min(len(objects), self.dice.randint(1, most)))

    def unlisted(self):
        listed = {name for each in self.file.sets.values() for name in each.manifests}
        # A set does not take over what it only creates, so `seed` keeps to one set.
        return OBJECTS.keys() - listed - ({"seed"} if self.which == "right" else set())

    def live(self):
        return {name for name, live in self.file.live().items() if live.owner == self.which}

    def add(self):
        self.file.write(self.which, *self.some(self.unlisted(), 3))

    def edit(self):
        self.file.write(self.which, *self.some(self.written.manifests))

    def spoil(self):
        flaw = self.dice.choice(["invalid", "fail"])
        self.file.write(self.which, *self.some(self.written.manifests, 1), flaw=flaw)

    def remove(self):
        for name in self.some(self.written.manifests):
            del self.written.manifests[name]

    def move(self):
        for name in self.some(self.written.manifests.keys() - {"seed"}):
            self.file.move(name, "left" if self.which == "right" else "right")

    def revise(self):
        self.written.revision += 1

    def request(self):
        self.written.request += 1

    def switch_account(self):
        self.written.account = self.dice.choice(sorted(ACCOUNTS))

    def switch_policies(self):
        self.written.drift = self.dice.choice(["Repair", "Report", "Report", "Ignore"])
        self.written.prune = self.dice.random() < 0.7

    def edit_by_hand(self):
        for name in self.some(self.live() & {"map", "other-map", "late-map", "kept", "seed"}):
            self.space.patch(manifest(name), BY_HAND)

    def delete_by_hand(self):
        for name in self.some(self.live()):
            self.space.delete(manifest(name))

    def suspend_by_hand(self):
        for name in self.some(self.live(), 1):
            self.space.annotate(manifest(name), names.SUSPEND, "by hand")

    def adopt(self):
        absent = {name for name in self.unlisted() - self.file.live().keys() if OBJECTS[name][0] != "Job"}
        for name in self.some(absent, 1):
            self.space.apply(manifest(name, 9999), manager="kubectl")
            self.file.write(self.which, name)

    def recover(self, headings):
        """Take away what held the set up last round, or little would ever be pruned."""
        self.written.account = "able"
        for name, live in self.file.live().items():
            if names.SUSPEND in live.annotations and live.owner in (None, self.which):
                self.space.annotate(manifest(name), names.SUSPEND, None)
            if live.health == "Failed":
                self.written.manifests.pop(name, None)
        for name in (name for name, word in headings.items() if word == "refused"):
            self.written.manifests.pop(name, None)

    IN_THE_FILE = (add, add, edit, edit, spoil, remove, move, revise, request, switch_account, adopt)
    # None of these starts a release, which would put back all that has drifted.
    BESIDE_IT = (edit_by_hand, delete_by_hand, suspend_by_hand, switch_policies)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history(space, seed):
    dice, file = random.Random(seed), TwoSets(space)
    players = [Moves(file, which, dice) for which in file.sets]
    for moves in players:
        moves.switch_policies()
        moves.add()
        moves.add()
    headings = file.play_round()
    assert any(headings.values())
    for _ in range(ROUNDS):
        for moves in players:
            if dice.random() < 0.6:
                moves.recover(headings[moves.which])
        for moves in players:
            chosen = dice.sample(Moves.BESIDE_IT, dice.randint(0, 2))
            for move in chosen + dice.sample(Moves.IN_THE_FILE, dice.choice([0, 1, 2, 3])):
                print(moves.which, move.__name__)
                move(moves)
        headings = file.play_round()
