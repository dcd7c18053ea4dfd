"""The local merge that replaces a rejected server-side apply, and the search that it uses.

`Rule` stands in for validation only. What the real server accepts is tested in tests/histories.
"""

import itertools

import pytest

from applygate.actions.update import dry_runs, merging
from applygate.kube.errors import ApiError
from tests.support import manifests as m

REJECTED = ApiError(422, "is invalid", "Invalid", {"causes": [{"field": "spec.a.gone"}]})
DENIED = ApiError(400, 'admission webhook "a.example.com" denied the request: no')


class Rule:
    """Dry runs that answer `error` to every apply, and to each patch whose spec `rejects` matches."""

    def __init__(self, live, rejects, error=REJECTED):
        self.live, self._rejects, self._error, self.patches = live, rejects, error, 0

    def can_ask(self):
        return True

    async def apply(self, body):
        return self._error

    async def rewrite(self, target):
        self.patches += 1
        return self._error if self._rejects(target["spec"]) else target


def widget(spec, **owned):
    """`owned` gives the fields below `spec.a` of each manager."""
    body = m.obj("example.com/v1", "Widget", "w", spec=spec)
    body["metadata"]["managedFields"] = [
        {
            "manager": manager,
            "operation": "Apply" if manager == "us" else "Update",
            "apiVersion": "example.com/v1",
            "fieldsV1": {"f:spec": {"f:a": {f"f:{key}": {} for key in keys}}},
        }
        for manager, keys in owned.items()
    ]
    return body


LIVE = widget(
    {"a": {"type": "old", "gone": 1, "theirs": 1, "default": 1}, "far": 1},
    us=["type", "gone"],
    kubectl=["theirs"],
)
MANIFEST = m.obj("example.com/v1", "Widget", "w", spec={"a": {"type": "new"}})


@pytest.mark.parametrize("contradicting", [None, "default", "theirs"])
async def test_only_our_dropped_fields_and_those_that_contradict_the_manifest_go(contradicting):
    merged = await merging.merge(Rule(LIVE, lambda spec: contradicting in spec["a"]), MANIFEST, "us")
    kept = {key: 1 for key in ("theirs", "default") if key != contradicting}
    assert merged.result["spec"] == {"a": {"type": "new"} | kept, "far": 1}
    assert merged.rejection is REJECTED


async def test_another_managers_field_is_not_dropped_to_satisfy_a_webhook():
    rule = Rule(LIVE, lambda spec: "theirs" in spec["a"], DENIED)
    assert await merging.merge(rule, MANIFEST, "us") == merging.Unmergeable(DENIED)


async def test_a_manifest_that_is_itself_invalid_keeps_the_applys_error():
    assert await merging.merge(Rule(LIVE, lambda spec: True), MANIFEST, "us") == merging.Unmergeable(REJECTED)


async def test_an_error_that_was_diagnosed_before_costs_no_patch():
    rule = Rule(LIVE, lambda spec: False)
    assert await merging.merge(rule, MANIFEST, "us", lambda error: True) == merging.Unmergeable(REJECTED)
    assert rule.patches == 0


@pytest.mark.parametrize("size", [1, 2, 3])
async def test_the_search_finds_exactly_the_items_that_are_needed(size):
    for needed in itertools.combinations(range(7), size):

        async def suffices(items, needed=needed):
            return set(needed) <= set(items)

        assert sorted(await dry_runs.fewest(list(range(7)), suffices, lambda: True)) == list(needed)
