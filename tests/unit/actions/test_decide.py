"""The two tables of docs/manifestset.md: what becomes of an object in the plan, and of one that left it."""

import pytest

from applygate.actions import decide
from applygate.actions.decide import Action, Attempt, Mode, Removal
from applygate.actions.outcomes import ApplyError
from applygate.model import names, objects
from applygate.model.inventory import Entry
from tests.support import manifests as m
from tests.support.plans import plan, whole_plan

OTHER = names.Key("shop", "other")
SUSPENDED, FLUX = {names.SUSPEND: "incident"}, {"kustomize.toolkit.fluxcd.io/name": "apps"}
RERUN, IF_ABSENT = {names.RERUN: "OnChange"}, {names.APPLY: "IfNotPresent"}


def live(owner="us", labels=None, notes=None, **metadata):
    labels = ({names.OWNER: owner} if owner else {}) | (labels or {})
    body = m.job("x", namespace="shop", labels=labels, notes=notes)
    return body | {"metadata": body["metadata"] | {"uid": "uid"} | metadata}


def step_of(notes):
    (step,) = plan(m.job("x", notes=notes)).values()
    return step


@pytest.mark.parametrize(
    ("notes", "found", "more", "action"),
    [
        ({}, None, {}, Action.CREATE),
        ({}, live(), {}, Action.UPDATE),
        ({}, live(owner=None), {}, Action.REFUSE),
        ({}, live(owner=None), {"adopt": "Anything"}, Action.UPDATE),
        ({}, live(owner=None), {"adopt": "Untracked"}, Action.UPDATE),
        ({}, live(None, FLUX), {"adopt": "Untracked"}, Action.REFUSE),
        (RERUN, live(owner=None), {}, Action.REFUSE),
        ({}, live("them"), {"holder": OTHER, "adopt": "Anything"}, Action.REFUSE),
        ({}, live(None, FLUX), {}, Action.REFUSE),
        ({}, live(None, FLUX), {"adopt": "Anything"}, Action.UPDATE),
        (IF_ABSENT, live(None, FLUX), {}, Action.NOTHING),
        (IF_ABSENT, live(deletionTimestamp="now"), {}, Action.AWAIT_DELETION),
        (IF_ABSENT, live(), {"redo": decide.run_id("uid")}, Action.RERUN),
        ({}, live(), {"redo": decide.run_id("an earlier run")}, Action.UPDATE),
        (RERUN, live(notes=SUSPENDED), {}, Action.HOLD),
        (SUSPENDED, live(notes=SUSPENDED), {}, Action.UPDATE),
        (RERUN, live(notes={names.RELEASE: "other.1"}), {}, Action.RERUN),
        (RERUN, live(notes={names.RELEASE: "digest.1"}), {}, Action.UPDATE),
    ],
)
def test_an_object_of_the_plan(notes, found, more, action):
    attempt = Attempt(step_of(notes), redo=more.get("redo", ""))
    others = {"adopt": more.get("adopt", "Nothing"), "holder": more.get("holder")}
    assert decide.for_apply(attempt, found, owner="us", **others).action == action


@pytest.mark.parametrize(
    ("notes", "owner", "recreatable", "action"),
    [
        ({names.ON_IMMUTABLE: "Recreate"}, "us", True, Action.RECREATE),
        ({names.ON_IMMUTABLE: "Recreate"}, "us", False, Action.REFUSE),
        ({names.ON_IMMUTABLE: "Recreate"}, None, True, Action.REFUSE),
        ({names.ON_IMMUTABLE: "Recreate", names.PRUNE: "Never"}, "us", True, Action.REFUSE),
        ({}, "us", True, Action.REFUSE),
    ],
)
def test_a_refused_update(notes, owner, recreatable, action):
    refused = ApplyError("Immutable", "no", recreatable=recreatable)
    assert decide.for_refused_update(step_of(notes), live(owner), refused, "us").action == action


@pytest.mark.parametrize(
    ("found", "more", "action"),
    [
        (live(), {}, Action.PRUNE),
        (None, {}, Action.NOTHING),
        (live("them"), {}, Action.NOTHING),
        (live(owner=None), {}, Action.NOTHING),
        (live(deletionTimestamp="now"), {}, Action.AWAIT_DELETION),
        (live(), {"mode": Mode.LOOK}, Action.HOLD),
        (live(notes=SUSPENDED), {"mode": Mode.ORPHAN}, Action.HOLD),
        (live(), {"mode": Mode.ORPHAN}, Action.ORPHAN),
        (live(), {"keep": True}, Action.ORPHAN),
        (live(notes={names.PRUNE: "Never"}), {}, Action.ORPHAN),
        (live(labels=FLUX), {}, Action.ORPHAN),
        (live(), {"taker": OTHER}, Action.MOVE),
        (live(), {"taker": OTHER, "final": True}, Action.ORPHAN),
    ],
)
def test_an_object_that_left_the_plan(found, more, action):
    entry = Entry(objects.identify(live()), "v1", keep=more.get("keep", False), leaving=True)
    removal = Removal(entry, more.get("mode", Mode.DELETE), more.get("final", False))
    assert decide.for_removal(removal, found, owner="us", taker=more.get("taker")).action == action


def test_a_plan_lives_in_its_namespaces_and_crds_and_in_any_crd_that_might_be_one_of_its_own():
    bodies = m.obj("known.io/v1", "Widget", "w", namespace="far"), m.obj("unserved.io/v1", "Gear", "g")
    found = whole_plan(*bodies, plurals={("known.io", "Widget"): "widgets"})
    candidates = [m.obj("v1", "Namespace", name) for name in ("far", "shop", "empty")]
    candidates += [m.crd("known.io"), m.crd("known.io", "Gear"), m.crd("unserved.io"), m.crd("other.io")]
    homes = [id_.name for id_ in map(objects.identify, candidates) if found.lives_in(id_)]
    assert homes == ["far", "shop", "widgets.known.io", "widgets.unserved.io"]
