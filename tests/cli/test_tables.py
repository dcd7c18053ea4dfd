"""What the table of `status` shows, and when its headline leaves the message to the rows."""

import pytest

from applygate.cli import terminal
from applygate.cli.output import page as pages
from applygate.cli.output.report import ObjectReport, Report


def page(kind, reason, message="the headline's words", objects=(), checks=None, ready=False, **fields):
    found = [ObjectReport(each, each["wave"]) for each in objects]
    report = Report(f"{kind} shop/app", "", "shop", ready, False, reason, message, found, checks, fields)
    lines = pages.lines(report, None, full=False)
    return [terminal.paint(line, colour=False).rstrip() for line in lines]


def detail(apply, **rest):
    return {"apiVersion": "v1", "kind": "Service", "name": "web", "wave": "0", "apply": apply, **rest}


def check(state, reason, for_="create"):
    target = {"kind": "Pod", "name": "a"}
    return {"index": 0, "target": target, "for": for_, "state": state, "reason": reason, "message": "words"}


REFUSED = {"state": "Failed", "reason": "Invalid", "message": "no ports"}
UNHEALTHY = detail({"state": "Applied"}, health={"state": "InProgress", "message": "no address"})
MET, ABSENT = check("Met", "Met"), check("Pending", "ObjectNotFound")


def test_a_retry_without_a_verdict_follows_the_refusal():
    *_, row = page("ManifestSet", "ApplyFailed", objects=[detail(REFUSED | {"retryError": "timed out"})])
    assert row.endswith("no ports. The last retry got no verdict: timed out")


@pytest.mark.parametrize(
    ("reason", "applied", "objects", "shown"),
    [
        ("ApplyFailed", "the headline's words", [detail(REFUSED)], False),
        ("ApplyFailed", "only some of them", [detail(REFUSED)], True),
        ("ApplyFailed", "the headline's words", [detail({"state": "Failed"})], True),
        ("Progressing", "", [UNHEALTHY], False),
        ("Progressing", "", [detail({"state": "Pending"}), detail({"state": "Applied"}, prune="soon")], True),
        ("Deleting", "", [detail({"state": "Applied"}, prune="held")], False),
        ("TimedOut", "", [UNHEALTHY], True),
        ("SourceNotReady", "", [UNHEALTHY], True),
    ],
)
def test_a_sets_headline_keeps_a_message_that_no_row_gives(reason, applied, objects, shown):
    conditions = [{"type": "Applied", "message": applied}]
    headline, *_ = page("ManifestSet", reason, objects=objects, conditions=conditions)
    assert headline.endswith("the headline's words") == shown


@pytest.mark.parametrize(
    ("reason", "checks", "shown"),
    [
        ("ObjectNotFound", [ABSENT, MET], False),
        ("ObjectNotFound", [ABSENT, ABSENT], True),
        ("TimedOut", [ABSENT], True),
        ("Stabilizing", [MET], True),
        ("Open", [MET], False),
        ("Open", [MET, MET], True),
    ],
)
def test_a_gates_headline_keeps_a_message_that_no_row_gives(reason, checks, shown):
    headline, *_ = page("WaitGate", reason, checks=checks)
    assert headline.endswith("the headline's words") == shown


def test_a_met_check_on_one_object_has_a_message_only_for_health():
    rows = page("WaitGate", "ObjectNotFound", checks=[ABSENT, MET, check("Met", "Met", "healthy")])[3:]
    assert [row.endswith("words") for row in rows] == [True, False, True]
