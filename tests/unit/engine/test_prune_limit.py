"""Which deletions count towards `maxPrune`, and when they are too many."""

import dataclasses

import pytest

from applygate.engine import prune_limit
from applygate.engine.contract import Policy
from applygate.engine.ledger import Ledger
from tests.support import manifests as m
from tests.support.plans import whole_plan


def maps(*names, **rest):
    return [m.config_map(name, **rest) for name in names]


def numbered(count):
    return maps(*(f"c{number}" for number in range(count)))


def verdict(good, *later, max_prune="50%", incomplete=None):
    """Why the last of the releases is refused, after one that succeeded and others that failed."""
    ledger = Ledger([], {})
    ledger.follow(whole_plan(*good))
    ledger.record_success()
    for bodies in later:
        plan = dataclasses.replace(whole_plan(*bodies), incomplete=incomplete)
        ledger.follow(plan)
    policy = Policy(max_prune=max_prune)
    counted = prune_limit.counted(ledger.entries, plan, policy)
    return prune_limit.refusal(len(counted), ledger.entries, plan, policy)


@pytest.mark.parametrize(
    ("before", "after", "max_prune", "is_refused"),
    [
        (4, 1, "50%", False),
        (4, 1, 0, False),
        (5, 1, "50%", True),
        (10, 5, "50%", False),
        (11, 5, "50%", True),
        (11, 5, 6, False),
        (11, 5, "5", True),
        (11, 1, "100%", False),
    ],
)
def test_more_than_three_and_more_than_the_limit_is_refused(before, after, max_prune, is_refused):
    assert bool(verdict(numbered(before), numbered(after), max_prune=max_prune)) == is_refused


def test_a_failed_release_neither_counts_nor_raises_the_limit():
    assert verdict(numbered(2), numbered(30), numbered(2)) is None
    assert "5 of the last good release's 6 objects" in verdict(numbered(6), numbered(30), numbered(1))


def test_a_refused_release_does_not_become_the_base_of_the_next():
    assert verdict(numbered(6), maps("blog"), maps("blog", "more"))


def test_what_is_kept_does_not_count():
    assert verdict(maps(*"abcde", notes={"applygate.dev/prune": "Never"}), maps("z")) is None


@pytest.mark.parametrize(
    ("old", "new", "is_replaced"),
    [("5g7hb2k9tm", "fkmhtcbdgg", True), ("deadbeef", "0a1b2c3d", True), ("password", "username", False)],
)
def test_a_config_that_only_changes_its_hash_does_not_count(old, new, is_replaced):
    before, after = (maps(*(f"{stem}-{suffix}" for stem in "abcde")) for suffix in (old, new))
    assert (verdict(before, after) is None) == is_replaced


def test_one_successor_stands_for_one_object():
    assert verdict(maps(*(f"tenant-0000{number}" for number in range(9))), maps("tenant-10000"))


def test_incomplete_input_may_add_and_may_not_prune():
    assert verdict(numbered(9), numbered(10), incomplete="a.yaml is blank") is None
    assert "a.yaml is blank" in verdict(numbered(9), numbered(8), incomplete="a.yaml is blank")
