"""The health rules of known projects agree with their sample objects, and with their page in the manual."""

import copy
import random
from pathlib import Path

import pytest

from applygate.checks import health, words
from applygate.checks.health import general, projects
from applygate.checks.health.findings import Subject
from applygate.model.objects import dig
from tests.unit.checks import samples, test_general_rules
from tests.unit.checks.known_kinds import CASES

PAGE = (Path(__file__).parents[3] / "docs" / "health.md").read_text()
RULE_OF = [(projects.find(Subject.of(case.body)), case) for case in CASES]
each_rule = pytest.mark.parametrize("rule", projects.RULES, ids=lambda e: f"{e.project}: {e.kinds[:30]}")


def cases_of(rule):
    return [case for found, case in RULE_OF if found is rule]


def test_every_case_is_of_a_known_kind():
    assert [case for found, case in RULE_OF if found is None] == []


@each_rule
def test_a_rule_gives_each_of_its_cases_the_right_state(rule):
    states = {case.state for case in cases_of(rule)}
    assert "Current" in states, "add a healthy object to known_kinds.py"
    assert states - {"Current"} or not rule.checks, "add an unready object to known_kinds.py"
    for body, state in cases_of(rule):
        found = health.assess(body, 0, health.StatusSigns(printed=True))
        assert (found.state, found.judged) == (state, True), (body["status"], found)
        assert found.rule == f"{rule.project}: {body['kind']}"
        assert found.message or state == "Current"


@each_rule
def test_a_rule_passes_nothing_that_the_general_rules_hold(rule):
    """Add each unready status to each healthy object. Only what the rule names as an exception may pass."""
    held = 0
    for body, state in cases_of(rule):
        own = body["status"] or {}
        for _, more in test_general_rules.NOT_READY:
            if state != "Current" or not isinstance(own, dict) or not isinstance(more, dict):
                continue
            both = own | more
            if isinstance(more.get("conditions"), list):
                both["conditions"] = [*own.get("conditions", []), *more["conditions"]]
            subject = Subject.of(body | {"status": both})
            objection = general.check(subject.without(rule.despite.split()))
            if objection and objection.state != "Current":
                found = rule.judge(subject)
                assert found.state != "Current" or found.conclusive, both
                held += found.state != "Current"
    assert held


@each_rule
def test_with_no_status_the_rule_decides_whatever_the_crd_shows(rule):
    body = cases_of(rule)[0].body | {"status": {}}
    for signs in (False, True):
        found = health.assess(body, 2e9, health.StatusSigns(signs, signs))
        assert (found.state, found.judged) == ("InProgress" if rule.expects_status else "Current", True)


@each_rule
def test_the_manual_names_the_rules_project(rule):
    assert rule.project in " ".join(PAGE.partition("## Known kinds")[2].split())


def test_any_value_in_any_place_gives_a_one_line_answer():
    odd = [None, True, -1, 1.5, "", "a\nb" * 400, "Failed", "1/", [], [[]], [None], [{}], {}, {"a": {}}]
    odd += [{"conditions": {"Ready": []}}, [{"type": "", "status": {}}], [{"type": "Ready", "reason": []}]]
    chance = random.Random(1)
    for body in copy.deepcopy([case.body for case in CASES] + test_general_rules.BODIES):
        for *path, key in list(samples.places(body))[1:]:
            holder = dig(body, *path)
            kept, holder[key] = holder[key], chance.choice(odd)
            found = health.assess(body, 0, health.StatusSigns(verdict=True))
            assert found.rule and found.message.isprintable() and len(found.message) <= words.LIMIT
            if stale := health.staleness(body):
                assert (found.state, found.message) == ("InProgress", stale)
            assert not (health.lacks_observed_generation(body) and not body.get("status"))
            holder[key] = kept
