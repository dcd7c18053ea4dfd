"""The size of a patch's result is estimated. An estimate must neither miss a limit nor reject valid input."""

import orjson
import pytest

from applygate.render import limits, patching, reading, targets
from applygate.render.errors import RenderError, TooLarge
from tests.support import manifests as m


def patched(*documents):
    manifests = reading.read([m.config_map("a"), m.config_map("b")], [])
    patches = [{"target": {"kind": "ConfigMap"}, "patch": orjson.dumps(each).decode()} for each in documents]
    result = [each.body for each in patching.patch(manifests, patches, {}).manifests]
    assert [each.body for each in manifests] == [m.config_map("a"), m.config_map("b")]
    return result


def add(path, value):
    return [{"op": "add", "path": path, "value": value}]


@pytest.mark.parametrize("write", [lambda k, v: add(f"/data/{k}", v), lambda k, v: {"data": {k: v}}])
def test_only_what_stays_in_the_objects_counts(write, monkeypatch):
    monkeypatch.setattr(limits.Budget.__init__, "__defaults__", (limits.MAX_OBJECTS, 2000, limits.MAX_VALUES))
    assert patched(*[write("k", "x" * 300)] * 20)[1]["data"]["k"] == "x" * 300
    with pytest.raises(TooLarge, match=r"patches\[2\].*, on ConfigMap b .*: the objects come to more"):
        patched(*(write(key, "x" * 310) for key in "klm"))


def test_small_additions_cannot_nest_without_end():
    with pytest.raises(TooLarge, match="nested more than 128"):
        patched(*(add("/x" * depth, {}) for depth in range(1, 130)))


@pytest.mark.parametrize("patch", [add("/metadata/annotations/a", 1), {"metadata": {"labels": {"a": []}}}])
def test_a_mark_that_is_no_text_is_refused(patch):
    with pytest.raises(RenderError, match=r"on ConfigMap a .*not text"):
        patched(patch)


def test_objects_share_nothing_that_a_patch_gave_them():
    first, second = patched(add("/list", []), add("/list/-", 1), add("/map", {}))
    assert first["list"] == second["list"] == [1] and first["map"] is not second["map"]


def test_a_selector_holds_all_its_requirements_on_one_key():
    matches = targets.parse_selector("a,a!=1,a notin (2),!b,!b,c!=1")
    cases = {}, {"a": "1"}, {"a": "2"}, {"a": "3"}, {"a": "3", "b": ""}, {"a": "3", "c": "1"}
    assert [each for each in cases if matches(each)] == [{"a": "3"}]
