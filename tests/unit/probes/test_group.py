"""A group whose probes read side by side. tests/unit/gates has those that read in turn."""

import asyncio

from applygate.checks.evaluate import Verdict
from applygate.model.reasons import Reason
from applygate.probes.group import Group


class Switch:
    """A probe that is met at its first `met_for` reads, and notes when each read begins and ends."""

    was_unmet = seen_unmet = False

    def __init__(self, name, log, met_for=99):
        self._name, self._log, self._met_for = name, log, met_for
        self.read_at, self.reads, self._must_read = 0.0, 0, True

    def touch(self):
        self._must_read = True

    async def refresh(self, now):
        if self._must_read:
            self._log.append(f"<{self._name}")
            await asyncio.sleep(0)
            self._log.append(f"{self._name}>")
            self.read_at, self.reads, self._must_read = now, self.reads + 1, False
        if self.reads > self._met_for:
            return Verdict("Pending", Reason.VALUE_DIFFERS, "")
        return Verdict("Met", Reason.MET, "")

    async def catch_up(self, now, strict):
        pass


def confirm(*probes):
    async def run():
        group = Group(probes, at_once=8)
        await group.refresh(1.0)
        return await group.confirm(1.0, unbroken=False)

    return asyncio.run(run())


def test_the_moment_is_a_read_that_overlaps_no_other():
    log = []
    assert confirm(*(Switch(name, log) for name in "abc"))
    assert " ".join(log) == "<a <b <c a> b> c> <a a> <b <c b> c>"


def test_any_check_that_breaks_after_the_first_reads_is_noticed():
    for broken in "abc":
        assert not confirm(*(Switch(name, [], met_for=1 if name == broken else 99) for name in "abc"))
