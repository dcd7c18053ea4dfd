"""Who holds a path, with and without an index."""

import contextlib

import orjson
import pytest

from applygate.model import fields, managers


def item_key(**identity):
    return "k:" + orjson.dumps(identity).decode()


TREES = {
    "ports": {"f:ports": {item_key(port=80, protocol=None): {".": {}, "f:name": {}}}},
    "tags": {"f:tags": {'v:"b"': {}}},
    "atomic": {"f:selector": {}},
    **{f"one-{n}": {"f:data": {f"f:k{n}": {}}} for n in range(10)},
}
BODY = {
    "metadata": {"managedFields": [{"manager": name, "fieldsV1": tree} for name, tree in TREES.items()]},
    "ports": [{"port": 81, "name": "x"}, {"port": 80, "protocol": "TCP", "name": "y"}],
    "tags": ["a", "b"],
    "selector": {"app": "web"},
    "data": {f"k{n}": "v" for n in range(11)},
}


@pytest.mark.parametrize("scope", [contextlib.nullcontext, fields.indexing])
def test_the_holders_of_items_fields_and_atomic_values(scope):
    with scope():
        for path, expected in {
            ("ports", 0, "name"): [],
            ("ports", 1, "name"): ["ports"],
            ("ports", 1, "protocol"): [],
            ("tags", 0): [],
            ("tags", 1): ["tags"],
            ("selector", "app"): ["atomic"],
            ("data", "k7"): ["one-7"],
            ("data", "k10"): [],
        }.items():
            assert fields.owners(BODY, path) == expected
            assert [each["manager"] for each in managers.holders(BODY, path)] == expected
        assert fields.owners(BODY, ("selector", "app"), exact=True) == []


def test_a_list_is_matched_once_for_all_the_paths_through_it():
    source, target = ({"env": [{"name": name} for name in names]} for names in ("abc", "cab"))
    calls = []

    def match(old, new):
        calls.append(len(old))
        return fields.pair(old, new)

    with fields.indexing():
        found = [fields.translate(("env", at), source, target, match) for at in range(3)]
    assert (found, calls) == ([("env", 1), ("env", 2), ("env", 0)], [3])
