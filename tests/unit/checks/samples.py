"""Case files and small objects for the tests of checks. The cases' answers are model-labelled."""

import json
from pathlib import Path

from hypothesis import strategies as st

from applygate.checks import evaluate, expression, typos, words


def cases(name):
    lines = (Path(__file__).parents[2] / "data" / f"{name}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def case_id(case):
    return case["id"]


def widget(status=None, generation=1, **rest):
    metadata = {"name": "w", "generation": generation}
    return {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "status": status, **rest}


def verdict(text, body, fail_when=None, now=0, **context):
    try:
        check, feared = expression.parse(text), fail_when and expression.parse(fail_when)
    except expression.InvalidCheck as error:
        return evaluate.Verdict("Failed", "InvalidCheck", str(error))
    return evaluate.evaluate(check, feared, body, evaluate.CheckContext(now, **context))


def typo(check, schema):
    """Return the message of the mistake that the schema shows in a check, or None."""
    mistake = typos.find(check, schema, masked=False)
    return words.line(mistake.message) if mistake else None


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(child, (*path, key))


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab*.", max_size=2), inner, max_size=3)
    ),
    max_leaves=8,
)
