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
    await members.replace([version(3)], 3, after_gap=True, judge=met)
    assert members.was_unmet != heard
