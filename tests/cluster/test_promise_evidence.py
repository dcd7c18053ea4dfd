"""The real audit log holds what the checker of promise 1 reads from it."""

import pytest

from tests.support import manifests as m
from tests.support import promises
from tests.support.waiting import until


def test_only_the_apply_between_the_two_status_writes_clears_a_failure(space):
    """Were the status writes not found in the log, the applies before and after would count too."""
    space.ready(space.set("app", m.service("web", [80])))
    space.stalled(space.set("app", m.service("web", [99999])))
    space.ready(space.set("app", m.service("web", [81])))
    last = space.ready(space.set("app", m.service("web", [82])))
    until(lambda: last in space.sets.versions())

    def applies():
        found = [each for each in space.writes() if each["responseStatus"]["code"] < 300]
        return len(found) == 3 and found

    _, fix, _ = until(applies)
    promises.check_history(space.sets.versions(), space.requests())
    with pytest.raises(AssertionError, match="the server saw no apply"):
        promises.check_history(space.sets.versions(), [each for each in space.requests() if each != fix])
