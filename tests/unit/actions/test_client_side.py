"""The three-way merge of `apply` without --set, and the record that it keeps."""

import copy
import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from applygate.actions.update import client_side
from applygate.model import names, objects
from tests.support import manifests as m

KEYS = st.dictionaries(st.sampled_from("abcdef"), st.sampled_from("12"))


def pod(entries):
    """A manifest that has these entries in a map and in a list with a merge key."""
    container = {"name": "app"}
    if entries:
        container["env"] = [{"name": key, "value": value} for key, value in entries.items()]
    return m.obj("v1", "Pod", "p", labels=entries, spec={"containers": [container]})


def env_of(body):
    return {each["name"]: each["value"] for each in body["spec"]["containers"][0].get("env", ())}


def step(body, string_keys=()):
    class Step(SimpleNamespace):
        body = property(lambda self: json.loads(self.raw))

    return Step(id=objects.identify(body), raw=objects.packed(body), string_keys=string_keys)


@given(live=KEYS, old=KEYS, new=KEYS)
def test_only_what_the_old_manifest_had_is_removed(live, old, new):
    merged = client_side.merge(pod(live), pod(old), pod(new))
    expected = {key: value for key, value in live.items() if key not in old} | new
    assert objects.labels(merged) == expected and env_of(merged) == expected


@given(live=KEYS, old=KEYS, new=KEYS)
def test_our_items_and_the_others_each_keep_their_order(live, old, new):
    order = list(env_of(client_side.merge(pod(live), pod(old), pod(new))))
    assert [key for key in order if key in new] == list(new)
    assert [key for key in order if key not in new] == [key for key in live if key not in old | new]


@given(live=KEYS, old=KEYS, new=KEYS)
def test_a_second_merge_changes_nothing_and_no_merge_changes_its_arguments(live, old, new):
    arguments = [pod(live), pod(old), pod(new)]
    copies = copy.deepcopy(arguments)
    merged = client_side.merge(*arguments)
    assert arguments == copies
    assert client_side.merge(merged, pod(new), pod(new)) == merged


@given(
    keys=KEYS,
    size=st.sampled_from((1, 239_000, 245_000, 300_000)),
    kind=st.sampled_from(("ConfigMap", "Secret")),
)
def test_the_record_fits_and_has_every_key(keys, size, kind):
    data = keys | {"large": "x" * size}
    body = client_side.with_record(step(m.obj("v1", kind, "c", data=data)))
    assert body["data"] == data and len(objects.annotations(body)[names.LAST_APPLIED]) < 256 << 10
    recorded = client_side.last_manifest(body)["data"]
    assert recorded.keys() == data.keys()
    assert kind == "ConfigMap" or set(recorded.values()) == {""}


@pytest.mark.parametrize("record", ["", "not JSON", "[]", "null", '{"metadata": 1, "stringData": 1}'])
def test_a_broken_record_removes_no_data(record):
    live = m.config_map("c", {"theirs": "1"}, notes={names.LAST_APPLIED: record})
    merged = client_side.merge(live, client_side.last_manifest(live), m.config_map("c", {"ours": "1"}))
    assert merged["data"] == {"theirs": "1", "ours": "1"}


def test_what_an_exported_record_has_of_controllers_does_not_count_as_dropped():
    exported = m.obj("v1", "PersistentVolume", "v", spec={"claimRef": {"name": "data", "uid": "1"}})
    exported["metadata"] |= {"uid": "2", "ownerReferences": [{"uid": "3"}]}
    live = copy.deepcopy(exported)
    live["metadata"]["annotations"] = {names.LAST_APPLIED: json.dumps(exported)}
    planned = m.obj("v1", "PersistentVolume", "v", spec={"claimRef": {"name": "data"}})
    assert client_side.merge(live, client_side.last_manifest(live), planned) == live
