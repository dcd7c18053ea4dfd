import json
from pathlib import Path

from hypothesis import strategies as st

from applygate.render import patching, placing, reading
from applygate.render.manifests import Source

WIDGET = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: w\n"

texts = st.text(max_size=12) | st.sampled_from(["null", "on", "010", "1e3", "<<", "~", "=", "a\n", "$(NS)"])
fractions = st.floats(allow_nan=False, allow_infinity=False).filter(lambda number: not number.is_integer())
leaves = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | fractions | texts
trees = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


def cases(name):
    lines = (Path(__file__).parents[2] / "data" / f"{name}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def widget(spec, name="w"):
    return {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec}


def read(content, secret=False):
    return [manifest.body for manifest in reading.read([], [Source("input", content, secret)])]


def patched(text, patches, documents=None, secret=False):
    manifests, _ = patching.patch(reading.read([], [Source("input", text, secret)]), patches, documents or {})
    placing.place(manifests, "default", lambda *_: True)
    return [manifest.body for manifest in manifests]


def typed(value):
    """Write a value as text that tells 1 from 1.0 and true. Go prints a huge float like an integer."""
    plain = json.loads(
        json.dumps(value), parse_int=lambda n: int(n) if -(2**63) <= int(n) < 2**63 else float(n)
    )
    return json.dumps(plain, sort_keys=True, indent=1)


def openapi(plane):
    paths = {"v1": "api/v1", "apps/v1": "apis/apps/v1"}
    return {version: plane.api.request("GET", f"/openapi/v3/{path}") for version, path in paths.items()}
