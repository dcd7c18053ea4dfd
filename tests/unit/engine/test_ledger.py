"""Promise 1, from the ledger through to the status."""

import dataclasses

from hypothesis import given
from hypothesis import strategies as st

from applygate.actions import outcomes
from applygate.checks.health import Health
from applygate.engine.contract import Facts, read_failures
from applygate.engine.ledger import FORBIDDEN_SECONDS, Ledger
from applygate.model import inventory, manifestset
from applygate.model.results import Obstacle, Request
from applygate.plan.releases import History, Release
from applygate.sets import status
from tests.support import manifests as m
from tests.support import promises
from tests.support.plans import plan

NOW = 1_900_000_000.0


def ledger_of(steps):
    ledger = Ledger([], {})
    ledger.align(steps)
    return ledger


def report(ledger, health=None, last=None, now=NOW, **facts):
    known = Facts(ledger.entries, ledger.refusals, ledger.since, {}, health or {}, {}, {}, {}, {}, **facts)
    lines = list(map(inventory.encode, ledger.entries.values()))
    pass_ = status.StatusInputs(manifestset.Spec(), Request(1), History(), lines, None, False, now)
    return {
        "kind": "ManifestSet",
        "status": status.build(known, pass_, last["status"] if last else {}).status,
    }


@given(st.data())
def test_only_an_apply_or_a_removal_clears_a_failure(data):
    names = ["a", "b", "c"]
    steps = plan(*map(m.config_map, names))
    ledger, refused, last = ledger_of(steps), set(), None
    moves = st.sampled_from(["apply", "refuse", "edit", "restart", "attempt", "skip"])
    for move in data.draw(st.lists(moves, max_size=12)):
        step = data.draw(st.sampled_from(list(steps.values())))
        if move == "apply":
            ledger.record_applied(step, outcomes.Applied("uid", "fields"), True)
            refused.discard(step.id)
        elif move == "refuse":
            reason = data.draw(st.sampled_from(["Invalid", "Forbidden", "Unavailable"]))
            ledger.record_refused(
                step, outcomes.ApplyError(reason, "no ports"), data.draw(st.booleans()), NOW
            )
            refused.add(step.id)
        elif move == "edit":
            kept = data.draw(st.lists(st.sampled_from(names), min_size=1, unique=True))
            steps = plan(*(m.config_map(name, {"v": data.draw(st.sampled_from("12"))}) for name in kept))
            ledger.align(steps)
            refused &= steps.keys()
        elif move == "restart" and last:
            ledger = Ledger(list(promises.entries(last).values()), read_failures(last["status"]["objects"]))
        elif move == "attempt":
            ledger.begin_attempt(NOW)
        elif move == "skip":
            ledger.record_skipped(dict.fromkeys(steps, step.id))
        seen = st.sampled_from(["Current", "InProgress", "Failed", "NotFound"])
        body = report(
            ledger,
            {id_: Health(data.draw(seen)) for id_ in steps},
            last,
            obstacle=data.draw(st.sampled_from([None, Obstacle("RenderFailed", "line 3", True)])),
            suspended=data.draw(st.sampled_from([None, "by hand"])),
        )
        promises.check(body, last)
        assert body["status"]["summary"]["failed"] == len(refused)
        assert ("no ports" in promises.condition(body, "Ready")["message"]) == bool(refused)
        last = body


def stalls_after(reason, seconds):
    steps = plan(m.config_map("a"))
    ledger, body = ledger_of(steps), None
    for now in (NOW, NOW + seconds):
        ledger.record_refused(*steps.values(), outcomes.ApplyError(reason, "no"), True, now)
        body = report(ledger, last=body, now=now)
    return promises.is_true(body, "Stalled")


def test_when_each_reason_stalls():
    moments = (0, FORBIDDEN_SECONDS - 1, FORBIDDEN_SECONDS, 599, 600)
    expected = dict.fromkeys(["Invalid", "Immutable", "AdmissionDenied", "OwnedByOther"], 0)
    expected |= {"Forbidden": 10} | dict.fromkeys(["UnknownKind", "NamespaceNotFound", "Unavailable"], 600)
    assert {why: next(each for each in moments if stalls_after(why, each)) for why in expected} == expected


def test_a_revert_after_an_unbooked_apply_is_applied_again():
    old, new = (plan(m.config_map("a", {"v": value})) for value in "12")
    ledger = ledger_of(old)
    ledger.record_applied(*old.values(), outcomes.Applied("uid", "fields"), True)
    ledger.align(new)
    ledger.align(old)
    assert [entry.state for entry in ledger.entries.values()] == ["Pending"]


def test_history_keeps_five_releases_and_each_ones_outcome():
    releases = History()
    for number, (ready, stalled) in enumerate([(1, 0), (1, 0), (0, 1), (0, 0), (1, 0), (0, 0)]):
        releases = releases.begin(f"r{number}", f"d{number}", NOW, keep=0)
        releases = releases.with_outcome(ready, stalled, "why")
    assert [(each.number, each.outcome) for each in releases] == [
        (6, "Progressing"),
        (5, "Succeeded"),
        (4, "Superseded"),
        (3, "Failed"),
        (2, "Succeeded"),
    ]
    assert (
        releases.begin("r5", "d5", NOW + 1, keep=0) == releases == History.of({"history": releases.to_json()})
    )
    assert releases.begin("r4", "d4", NOW, keep=0).latest.mark == "d4.7"


def test_a_release_has_the_fields_of_the_crd():
    assert {each.name for each in dataclasses.fields(Release)} == set(manifestset.Release.model_fields)


def test_an_outage_does_not_paint_over_a_verdict_on_the_same_content():
    steps = plan(m.config_map("a"))
    ledger, outage = ledger_of(steps), outcomes.ApplyError("Unavailable", "timed out")
    for refused in (outcomes.ApplyError("Invalid", "no ports"), outage, outage):
        ledger.record_refused(*steps.values(), refused, True, NOW)
    body = report(ledger)
    applied = promises.condition(body, "Applied")
    assert applied["reason"] == "Invalid" and promises.is_true(body, "Stalled")
    assert applied["message"] == "ConfigMap shop/a: no ports. The last retry got no verdict: timed out"

    ledger = Ledger(ledger.entries.values(), read_failures(body["status"]["objects"]))  # a restart
    ledger.record_refused(*steps.values(), outage, True, NOW)
    assert promises.condition(report(ledger), "Applied") == applied

    ledger.align(edited := plan(m.config_map("a", {"new": "content"})))
    ledger.record_refused(*edited.values(), outage, True, NOW)
    assert promises.condition(report(ledger), "Applied")["reason"] == "Unavailable"
