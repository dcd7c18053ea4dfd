import copy

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from applygate.kube.http import decoding

TRICKY_TEXT = st.text(alphabet='{}[]"\\ a', max_size=8)


def depth(value):
    levels = 0
    while isinstance(value, dict | list):
        value, levels = next(iter(value.values() if isinstance(value, dict) else value), None), levels + 1
    return levels


@given(TRICKY_TEXT, TRICKY_TEXT, st.sampled_from([260, 1500, 9000]), st.booleans())
def test_only_what_is_too_deep_is_lost(before, after, levels, lists):
    deep = b"[" * levels + b"]" * levels if lists else b'{"a":' * levels + b"1" + b"}" * levels
    raw = b'{"before":%s,"one":%s,"two":%s,"after":%s}' % (
        orjson.dumps(before),
        deep,
        deep,
        orjson.dumps(after),
    )
    value = copy.deepcopy(decoding.decode(raw))
    assert (value["before"], value["after"]) == (before, after)
    assert (
        value["one"] == value["two"] and decoding.MAX_DEPTH <= depth(value["one"]) <= decoding.MAX_DEPTH + 1
    )
    assert decoding.CUT_MARK in orjson.dumps(value)


def test_a_wide_document_and_brackets_in_text_are_left_whole():
    value = {"items": [{"text": "{" * 300}] * 300}
    assert decoding.decode(orjson.dumps(value)) == value


@pytest.mark.parametrize("raw", [b"{" * 300, b'{"a":' * 300 + b'"unclosed'])
def test_what_is_not_json_is_still_an_error(raw):
    with pytest.raises(orjson.JSONDecodeError):
        decoding.decode(raw)
