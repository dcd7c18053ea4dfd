"""How long a changed set waits although its dependencies are Ready."""

import pytest

from applygate.sets.dependencies import grace_period

SHARED = {"revision": "1", "sharedRevisionWith": ["db"]}


@pytest.mark.parametrize(
    ("ours", "theirs", "status", "seconds"),
    [
        ("2", "1", SHARED, 30),
        ("3", "2", SHARED, 30),
        ("2", "1", {"revision": "1"}, 30),
        ("2", "2", SHARED, 1),
        ("2", "x", {"revision": "1"}, 1),
        ("1", None, {}, 1),
        (None, None, {}, 1),
    ],
)
def test_only_a_dependency_that_shared_the_revision_gets_time_to_follow(ours, theirs, status, seconds):
    obstacle, until = grace_period(ours, {"db": theirs}, status, 100, 100)
    assert obstacle.reason == "DependencyNotReady" and until == 100 + seconds
    assert grace_period(ours, {"db": theirs}, status, 100, until) == (None, None)
