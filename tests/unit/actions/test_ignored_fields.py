import pytest

from applygate.actions import ignored_fields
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
