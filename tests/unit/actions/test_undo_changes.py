from hypothesis import given
from hypothesis import strategies as st

from applygate.actions.update import undo_changes
from applygate.model import fields

LEAVES = st.dictionaries(
    st.sampled_from(["x", "y", "a.b"]), st.sampled_from([1, "1", "two", [1, 2]]), min_size=1
)
ITEMS = st.lists(
    st.builds(lambda name, rest: {"name": name} | rest, st.sampled_from("pqrs"), LEAVES),
    min_size=1,
    unique_by=lambda item: item["name"],
)
# An empty entry holds everything below it, as for an atomic value.
HELD = [{"manager": "us", "fieldsV1": {"f:spec": {}}}]


def body(spec, **metadata):
    return {"metadata": {"name": "a", **metadata}, "spec": spec}


SPECS = st.fixed_dictionaries({"items": ITEMS}, optional={"map": LEAVES})


@given(SPECS, SPECS)
def test_undoing_every_change_gives_the_live_object_and_undoing_none_the_desired(old, new):
    live, desired = body(old, managedFields=HELD), body(new)
    changes = undo_changes.changes(live, desired, "us")
    undone = undo_changes.undo(desired, live, changes)["spec"]
    assert undone["items"] == old["items"] and undone.get("map", {}) == old.get("map", {})
    assert undo_changes.undo(desired, live, []) == desired
    assert bool(changes) == (old != new)


def test_a_field_that_someone_else_holds_is_not_ours_to_drop():
    live = body(
        {"mine": 1, "default": 2}, managedFields=[{"manager": "us", "fieldsV1": {"f:spec": {"f:mine": {}}}}]
    )
    assert [fields.spell(each.path) for each in undo_changes.changes(live, body({}), "us")] == ["spec.mine"]


def test_a_dot_in_a_key_is_escaped():
    assert (
        fields.spell(("spec", "items", 0, "app.kubernetes.io/name"))
        == r"spec.items[0].app\.kubernetes\.io/name"
    )
