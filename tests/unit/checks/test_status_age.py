"""A status that names no generation: when it is older than the spec, and what then counts."""

import itertools

import pytest

from applygate.checks import status_age
from applygate.model import times
from tests.unit.checks import samples

VERSIONS = itertools.count(1)
READY = {"phase": "Ready"}


def widget(size, status=READY, spec_at=100, status_at=100, others=None):
    """Build the next version of one object. `others` is the part of the status of a second controller."""

    def entry(manager, at, fields):
        return {"manager": manager, "time": times.stamp(at), "fieldsV1": fields}

    body = samples.widget(status | (others or {}), generation=2, spec={"size": size})
    body["metadata"] |= {
        "uid": "u",
        "resourceVersion": str(next(VERSIONS)),
        "managedFields": [
            entry("person", spec_at, {"f:spec": {"f:size": {}}}),
            entry("labeller", 900, {"f:metadata": {}}),
            entry("controller", status_at, {"f:status": {f"f:{key}": {} for key in status}}),
            entry("other", 900, {"f:status": {f"f:{key}": {} for key in others or {}}}),
        ],
    }
    return body


def old_since(*bodies, now=1000, recorded=""):
    ages = status_age.StatusAges()
    return [ages.old_since(status_age.fingerprint(each), now, recorded) for each in bodies][-1]


def test_the_times_can_show_that_a_status_is_old():
    assert old_since(widget(1, spec_at=200)) == 201
    assert old_since(widget(1, spec_at=5000)) == 1000  # the server's clock is ahead
    assert old_since(widget(1, status_at=200)) is None
    assert old_since(widget(1)) is None


def test_a_spec_that_changes_within_the_second_is_noticed_by_who_saw_the_last_version():
    assert old_since(widget(1), widget(2)) == 1000


def test_a_change_of_labels_alone_does_not_make_a_known_status_old():
    assert old_since(widget(1), widget(1, spec_at=200)) is None


@pytest.mark.parametrize(
    "ticked",
    [
        {"checked": "2030-01-01T00:00:07Z"},
        {"checked": "2030-01-02 10:11:12.345+01:00"},
        {"checked": 1900000007},
        {"checked": 1900000007123, "and": "2030-01-01T00:00:07Z"},
    ],
)
@pytest.mark.parametrize("before", [{}, {"checked": None}, {"checked": "2030-01-01T00:00:00Z"}])
def test_a_timestamp_is_no_answer(before, ticked):
    assert old_since(widget(1, READY | before), widget(2, READY | before), widget(2, READY | ticked)) == 1000


def test_only_the_writer_of_the_verdict_can_answer():
    changed = widget(1), widget(2)
    assert old_since(*changed, widget(2, others={"scanned": 3})) == 1000
    assert old_since(*changed, widget(2, READY | {"size": 2})) is None


def test_a_status_that_comes_back_as_it_was_has_answered():
    history = widget(1), widget(2), widget(2, {"phase": "Updating"}), widget(2)
    assert old_since(*history) is None
    assert old_since(*history, recorded=status_age.fingerprint(history[1]).status) is None
    assert old_since(*history, history[0], history[1], widget(2)) is None  # a watch replays them


def test_an_old_status_stays_old_for_a_reader_that_lags_behind_the_answer():
    history = widget(1), widget(2), widget(2, {"phase": "Failed"})
    assert old_since(*history, history[1]) == 1000


def test_the_fingerprint_that_an_apply_recorded_outlasts_a_restart_and_a_heartbeat():
    recorded = status_age.fingerprint(widget(2)).status
    assert old_since(widget(2, spec_at=200, status_at=300), recorded=recorded) == 201
    assert old_since(widget(2, {"phase": "Done"}, spec_at=200, status_at=300), recorded=recorded) is None


def test_a_status_with_a_generation_needs_no_fingerprint():
    assert status_age.fingerprint(widget(1, READY | {"observedGeneration": 1})) is None


@pytest.mark.parametrize("check", ["healthy", "jsonpath={.status.phase}=Ready"])
def test_an_old_success_waits_and_is_then_not_judged(check):
    early, late = (samples.verdict(check, widget(1), now=now, old_since=100) for now in (129, 130))
    assert (early.state, early.reason, early.recheck_at) == ("Pending", "StaleStatus", 130)
    assert (late.state, late.judged) == ("Met", False) and "not judged" in late.message
    assert samples.verdict(check, widget(1), now=100, old_since=100, ignore_observed_generation=True).judged


@pytest.mark.parametrize(
    ("check", "fail_when"), [("healthy", None), ("condition=Ready", "condition=Stalled")]
)
def test_an_old_failure_never_fails(check, fail_when):
    body = widget(1, {"conditions": [{"type": "Stalled", "status": "True"}]})
    assert samples.verdict(check, body, fail_when).state == "Failed"
    assert {samples.verdict(check, body, fail_when, now, old_since=100).state for now in (101, 1e9)} == {
        "Pending"
    }


def test_a_check_of_the_spec_does_not_wait():
    assert samples.verdict("jsonpath={.spec.size}=1", widget(1), now=100, old_since=100).state == "Met"


@pytest.mark.parametrize("check", ["healthy", "jsonpath={.status.phase}=Ready"])
def test_an_echo_of_another_spec_holds_for_as_long_as_it_stands(check):
    body = widget(2)
    key = "kopf.zalando.org/last-handled-configuration"
    body["metadata"]["annotations"] = {key: '{"spec":{"size":1}}'}
    assert status_age.fingerprint(body) is None
    assert samples.verdict(check, body, now=1e9).reason == "StaleStatus"
    body["metadata"]["annotations"] = {key: '{"spec":{"size":2}}'}
    assert samples.verdict(check, body).state == "Met"


def test_kopfs_echo_passes_no_old_status_until_the_new_one_can_have_followed():
    def handled(size, status=READY):
        body = widget(size, status)
        copy = f'{{"spec":{{"size":{size}}}}}'
        body["metadata"]["annotations"] = {"kopf.zalando.org/last-handled-configuration": copy}
        return body

    ages = status_age.StatusAges()
    seen = [
        ages.old_since(status_age.fingerprint(handled(size)), now)
        for size, now in ((1, 0), (2, 100), (2, 103))
    ]
    assert seen == [None, 100, None]
    assert samples.verdict("healthy", handled(2), now=101, old_since=100).recheck_at == 103
    assert old_since(handled(1), handled(2), handled(2, {"phase": "Failed"})) is None
