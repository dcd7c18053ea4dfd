import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from applygate.actions.update import ignored_fields
from applygate.model import names
from tests.support import manifests as m
from tests.support.plans import plan

PATHS = [".metadata", ".metadata.labels", ".metadata.annotations", ".metadata.*", ".metadata.labels.*", "..*"]
THEIRS = {
    "bare": {},
    "labelled": {"labels": {"team": "a"}, "annotations": {"note": "b"}},
    "another set's": {
        "labels": {names.OWNER: "other"},
        "annotations": {names.OWNER_NAME: "shop/other", names.RELEASE: "old.1"},
    },
}


@pytest.mark.parametrize("theirs", THEIRS)
@pytest.mark.parametrize("path", PATHS)
def test_no_path_ignores_our_own_marks_or_copies_the_servers_metadata(path, theirs):
    job = m.job("task", labels={"team": "b"}, notes={names.RERUN: "OnChange"})
    (step,) = plan(job, drift={"ignore": [{"paths": [path]}]}).values()
    servers = {"uid": "u", "resourceVersion": "1", "managedFields": [{"manager": "kubectl"}]}
    live = job | {"metadata": {"name": "task", "namespace": "shop"} | servers | THEIRS[theirs]}

    sent, written = ignored_fields.body_for(step, live, "us")["metadata"], step.body["metadata"]
    assert sent["labels"][names.OWNER] == written["labels"][names.OWNER]
    assert all(
        sent["annotations"][key] == written["annotations"][key] for key in (names.OWNER_NAME, names.RELEASE)
    )
    assert not sent.keys() & servers.keys()
    if path != ".metadata.annotations":
        assert sent["labels"].get("team") == THEIRS[theirs].get("labels", {}).get("team")


def routes(*items):
    listed = [{"to": {"host": host, "port": 80}, "weight": weight, **more} for host, weight, more in items]
    return m.obj("example.com/v1", "Widget", "w", namespace="shop", spec={"routes": listed})


@given(st.data())
def test_an_ignored_value_stays_with_its_item_in_a_list_without_names(data):
    hosts = st.lists(st.sampled_from("abcde"), min_size=1, unique=True)
    before, after = data.draw(hosts), data.draw(hosts)
    live = routes(*((host, f"live {host}", {"default": True}) for host in before))
    extra = data.draw(st.sampled_from([{}, {"timeout": "5s"}]))
    written = routes(*((host, "written", extra) for host in after))
    (step,) = plan(written, drift={"ignore": [{"paths": [".spec.routes[*].weight"]}]}).values()
    sent = ignored_fields.body_for(step, live, "us")["spec"]["routes"]
    assert [each["weight"] for each in sent] == [
        f"live {host}" if host in before else "written" for host in after
    ]


SHAPES = st.recursive(
    st.sampled_from([0, "text", True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner, max_size=2),
    max_leaves=4,
)


@given(SHAPES, SHAPES, st.sampled_from([".spec.a", ".spec.*", ".spec[*].a", ".spec..a", ".spec.a[0]"]))
@example("text", {"a": 0}, ".spec.a")
@example([0], {"a": 0}, ".spec.*")
def test_a_spec_that_changes_its_shape_is_sent_in_the_new_one(written, found, path):
    widget = m.obj("example.com/v1", "Widget", "w", namespace="shop", spec=written)
    (step,) = plan(widget, drift={"ignore": [{"paths": [path]}]}).values()
    held = [{"manager": "kubectl-edit", "fieldsV1": {"f:spec": {"f:a": {}, "f:b": {"f:a": {}}}}}]
    live = widget | {"metadata": widget["metadata"] | {"managedFields": held}, "spec": found}
    assert type(ignored_fields.body_for(step, live, "us")["spec"]) is type(written)
