import pytest

from applygate.checks.evaluate import Verdict
from applygate.probes.members import Members


async def met(body):
    return Verdict("Met", "Met", "")


def version(number):
    return {"metadata": {"name": "a", "resourceVersion": str(number)}}


@pytest.mark.parametrize("heard", [True, False])
async def test_a_change_that_only_a_read_saw_before_a_gap_may_have_been_a_break(heard):
    members = Members()
    await members.replace([version(1)], 1, after_gap=False, judge=met)
    if heard:
        members.queue_event(version(3), there=True)
    await members.replace([version(3)], 3, after_gap=False, judge=met)
    members.note_gap()
    await members.replace([version(3)], 3, after_gap=True, judge=met)
    assert members.was_unmet != heard


async def test_an_event_that_follows_a_gap_does_not_vouch_for_the_gap():
    members = Members()
    await members.replace([version(1)], 1, after_gap=False, judge=met)
    members.note_gap()  # version 2 broke the check, unseen
    members.queue_event(version(3), there=True)
    await members.replace([version(3)], 3, after_gap=True, judge=met)
    assert members.was_unmet


async def test_a_gap_during_the_first_read_is_no_break():
    members = Members()
    members.note_gap()
    await members.replace([version(5)], 5, after_gap=False, judge=met)
    await members.replace([version(5)], 5, after_gap=True, judge=met)
    assert not members.was_unmet
