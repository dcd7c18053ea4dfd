"""The table of known kinds against its cases and its page in the manual."""

import copy
import random
from pathlib import Path

import pytest

from applygate.checks import health, words
from applygate.checks.health import table
from applygate.checks.health.findings import Subject
from applygate.model.objects import dig
from tests.unit.checks import samples, test_general_rules
from tests.unit.checks.known_kinds import CASES

PAGE = (Path(__file__).parents[3] / "docs" / "health.md").read_text()
ENTRY_OF = [(table.find(Subject.of(case.body)), case) for case in CASES]
each_entry = pytest.mark.parametrize("entry", table.ENTRIES, ids=lambda e: f"{e.project}: {e.kinds[:30]}")


def cases_of(entry):
    return [case for found, case in ENTRY_OF if found is entry]


def test_every_case_is_of_a_known_kind():
    assert [case for found, case in ENTRY_OF if found is None] == []


@each_entry
def test_an_entry_gives_each_of_its_cases_the_right_state(entry):
    states = {case.state for case in cases_of(entry)}
    assert "Current" in states, "add a healthy object to known_kinds.py"
    assert states - {"Current"} or not entry.checks, "add an unready object to known_kinds.py"
    for body, state in cases_of(entry):
        found = health.assess(body, 0, expects_status=True)
        assert (found.state, found.judged) == (state, True), (body["status"], found)
        assert found.rule == f"{entry.project}: {body['kind']}"
        assert found.message or state == "Current"


@each_entry
def test_with_no_status_the_entry_decides_whatever_the_crd_shows(entry):
    body = cases_of(entry)[0].body | {"status": {}}
    for signs in (False, True):
        found = health.assess(body, 2e9, declares_conditions=signs, expects_status=signs)
        assert (found.state, found.judged) == ("InProgress" if entry.status_comes else "Current", True)


@each_entry
def test_the_manual_lists_the_entrys_kinds(entry):
    row = next(line for line in PAGE.splitlines() if line.startswith(f"| {entry.project} |"))
    _, groups, waiting, without = (
        set(cell.replace("`", "").replace(",", " ").split()) for cell in row.strip("|").split("|")
    )
    assert set(entry.groups.split()) <= groups
    assert set(entry.kinds.split()) <= (waiting if entry.status_comes else without)


def test_any_value_in_any_place_gives_a_one_line_answer():
    odd = [None, True, -1, 1.5, "", "a\nb" * 400, "Failed", "1/", [], [[]], [None], [{}], {}, {"a": {}}]
    odd += [{"conditions": {"Ready": []}}, [{"type": "", "status": {}}], [{"type": "Ready", "reason": []}]]
    chance = random.Random(1)
    for body in copy.deepcopy([case.body for case in CASES] + test_general_rules.BODIES):
        for *path, key in list(samples.places(body))[1:]:
            holder = dig(body, *path)
            kept, holder[key] = holder[key], chance.choice(odd)
            found = health.assess(body, 0, declares_conditions=True)
            assert found.rule and found.message.isprintable() and len(found.message) <= words.LIMIT
            if stale := health.staleness(body):
                assert (found.state, found.message) == ("InProgress", stale)
            assert not (health.may_lag_unseen(body) and health.has_no_status(body))
            holder[key] = kept
