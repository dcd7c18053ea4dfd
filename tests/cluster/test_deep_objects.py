"""The server stores JSON far deeper than Python can parse. One tenant's must not stop the others."""

import json

import pytest

from tests.support import manifests as m
from tests.support.waiting import until


def with_nesting(body, levels, key="a"):
    """The body as text, with maps this deep in place of the string DEEP."""
    return json.dumps(body).replace('"DEEP"', f'{{"{key}":' * levels + "{}" + "}" * levels)


def test_a_deep_set_is_too_large_whether_it_is_watched_or_listed(alone):
    deep = []
    for levels in (240, 300, 4000):
        widget = m.obj("example.com/v1", "Widget", "w", spec="DEEP")
        body = m.obj(
            m.API, "ManifestSet", f"deep-{levels}", labels=alone.labels, spec={"manifests": [widget]}
        )
        alone.api.request("POST", alone.path(body, collection=True), with_nesting(body, levels))
        deep.append(alone.reason(body, "TooLarge", "nested more than 128 levels"))
    alone.ready(alone.set("plain", m.config_map("a")))

    alone.operator.kill()
    alone.operator.start()
    alone.ready(alone.set("plain", m.config_map("b")))
    for body in deep:
        alone.reason(alone.request_again(body), "TooLarge")
        alone.delete(body)
        alone.gone(body)


@pytest.mark.parametrize("levels", [300, 2000])
def test_drift_is_still_seen_beside_a_labelled_object_with_deep_managed_fields(alone, levels):
    ours = m.config_map("ours")
    created = alone.ready(alone.set("app", ours))
    odd = alone.apply(m.config_map("odd"))
    entry = {"manager": "applygate-x", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    metadata = {"labels": {"applygate.dev/owner": "x"}, "managedFields": [entry | {"fieldsV1": "DEEP"}]}
    replaced = odd | {"metadata": odd["metadata"] | metadata}
    alone.api.request("PUT", alone.path(odd), with_nesting(replaced, levels, "f:a"))
    for _ in ("watched", "listed"):
        alone.patch(ours, {"data": {"mode": "edited"}})
        until(lambda: alone.get(ours)["data"] == ours["data"])
        alone.ready(created)
        alone.operator.kill()
        alone.operator.start()
    alone.delete(odd)
