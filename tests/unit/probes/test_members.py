"""What a probe concludes from reads and watch events, in whatever order they reach it."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from applygate.checks import expression
from applygate.probes import question
from applygate.probes.members import Members
from applygate.probes.runs import AT_ONCE_SECONDS, Runs
from tests.unit.checks.samples import verdict

CHECK = "condition=Complete"
START = 1_900_000_000  # 2030-03-17T17:46:40Z


def job(version, outcome="Complete", name="a", uid="1", created="2030-03-17T17:00:00Z", ttl=0, **metadata):
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "uid": name + uid,
            "resourceVersion": str(version),
            "creationTimestamp": created,
        }
        | metadata,
        "spec": {"ttlSecondsAfterFinished": ttl},
        "status": {"conditions": [{"type": outcome, "status": "True"}] if outcome else []},
    }


class Target:
    """Drives Members as a probe does."""

    def __init__(self, follow_runs=False):
        self.now = START
        self.runs = Runs(lambda: self.now) if follow_runs else None
        self.members = Members(runs=self.runs)

    async def judge(self, body):
        return verdict(CHECK, body, "condition=Failed")

    async def total(self, verdicts):
        return question.combine(verdicts, expression.parse(CHECK), None) if verdicts else verdict(CHECK, None)

    async def read(self, version, *bodies):
        await self.hear()
        await self.members.replace(bodies, version, self.members.gap, self.judge)
        return (await self.total(self.members.verdicts)).reason

    async def hear(self, *bodies, deleted=False):
        for body in bodies:
            self.members.queue_event(body, there=not deleted, deleted=deleted)
        return await self.members.judge_events(self.judge, self.total, met=True)


@pytest.mark.parametrize("heard", [True, False])
async def test_a_change_that_only_a_read_saw_before_a_gap_may_have_been_a_break(heard):
    target = Target()
    await target.read(1, job(1))
    await target.hear(*[job(3)] * heard)
    await target.read(3, job(3))
    assert target.members.is_behind != heard
    target.members.note_gap()
    await target.read(3, job(3))
    assert (target.members.was_unmet, target.members.seen_unmet) == (not heard, False)


async def test_an_event_that_follows_a_gap_does_not_vouch_for_the_gap():
    target = Target()
    await target.read(1, job(1))
    target.members.note_gap()  # version 2 broke the check, unseen
    assert await target.hear(job(3))
    await target.read(3, job(3))
    assert target.members.was_unmet


async def test_a_gap_during_the_first_read_is_no_break():
    target = Target()
    target.members.note_gap()
    await target.members.replace([job(5)], 5, False, target.judge)
    await target.read(5, job(5))
    assert not target.members.was_unmet


async def test_a_full_queue_is_a_gap():
    target = Target()
    await target.read(1, job(1))
    await target.hear(*map(job, range(2, 2000)))
    await target.read(1999, job(1999))
    assert target.members.was_unmet


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["Complete", "", None]), st.integers(0, 3)))
)
async def test_once_the_watch_has_caught_up_exactly_the_real_breaks_are_known(changes):
    """Reads run ahead of the watch at random. None deletes an object."""
    target, live, undelivered, broke = Target(), {"a": job(1)}, [], False
    await target.read(1, *live.values())
    for version, (name, outcome, then) in zip(itertools.count(2), changes):
        if outcome is not None:
            live[name] = job(version, outcome, name)
            undelivered.append((live[name], False))
        elif live.pop(name, None):
            undelivered.append((job(version, name=name), True))
        broke |= not live or any(not each["status"]["conditions"] for each in live.values())
        if then == 0:
            await target.read(version, *live.values())
        elif then == 1 and undelivered:
            body, deleted = undelivered.pop(0)
            await target.hear(body, deleted=deleted)
    for body, deleted in undelivered:
        await target.hear(body, deleted=deleted)
    assert not target.members.is_behind and target.members.was_unmet == broke


@pytest.mark.parametrize("read_first", [True, False])
@pytest.mark.parametrize(("outcome", "reason"), [("Complete", "Met"), ("Failed", "CheckFailed")])
async def test_a_run_that_is_removed_as_it_ends_keeps_its_verdict(outcome, reason, read_first):
    target = Target(follow_runs=True)
    await target.read(1, job(1, ""))
    if read_first:
        await target.read(0)
        assert target.runs.awaits_events
    await target.hear(job(2, outcome), job(3, outcome, deletionTimestamp="now"))
    await target.hear(job(4, outcome), deleted=True)
    assert await target.read(0) == reason and not target.runs.awaits_events
    assert target.runs.forget() and await target.read(0) == "ObjectNotFound"


@pytest.mark.parametrize(("created", "reason"), [("17:46:39", "ObjectNotFound"), ("17:46:41", "Met")])
async def test_a_run_that_no_read_saw_counts_only_if_it_began_after_the_first(created, reason):
    target, stamp = Target(follow_runs=True), f"2030-03-17T{created}Z"
    await target.read(0)
    await target.hear(job(1, "", created=stamp), job(2, created=stamp))
    await target.hear(job(3, created=stamp), deleted=True)
    assert await target.read(0) == reason


async def test_a_run_that_had_ended_at_the_first_read_counts_only_while_it_exists():
    target = Target(follow_runs=True)
    assert await target.read(2, job(2)) == "Met"
    await target.hear(job(1, ""), job(2))  # a watch that lags
    await target.hear(job(3), deleted=True)
    assert await target.read(0) == "ObjectNotFound"


async def test_a_run_that_ends_because_it_is_being_deleted_does_not_count():
    target = Target(follow_runs=True)
    await target.read(1, job(1, ""))
    await target.hear(job(2, "", deletionTimestamp="now"), job(3, deletionTimestamp="now"))
    await target.hear(job(4), deleted=True)
    assert await target.read(0) == "ObjectNotFound"


async def test_a_run_of_the_same_name_takes_the_place_of_the_one_that_is_gone():
    target = Target(follow_runs=True)
    await target.read(1, job(1, ""))
    await target.hear(job(2))
    await target.hear(job(3), deleted=True)
    await target.hear(job(4, "", uid="2"))
    await target.hear(job(5, "", uid="2"), deleted=True)
    assert await target.read(0) == "ObjectNotFound"


@pytest.mark.parametrize(("seconds", "reason"), [(1, "CheckFailed"), (AT_ONCE_SECONDS + 1, "Met")])
async def test_a_failed_run_fails_its_selector_unless_somebody_clears_it_away(seconds, reason):
    target = Target(follow_runs=True)
    await target.read(2, job(1, "", ttl=None), job(2, "", "b"))
    await target.hear(job(3, "Failed", ttl=None))
    target.now += seconds
    await target.hear(job(4, "Failed", ttl=None), deleted=True)
    assert await target.read(5, job(5, name="b")) == reason
    await target.hear(job(6, "", "retry"))
    assert await target.read(7, job(5, name="b"), job(7, name="retry")) == "Met"
