"""Which sources are read without a worker."""

import gzip

import pytest

from applygate.render import stages
from applygate.render.manifests import Source

LINE = b'{"kind":"ConfigMap","data":{"url":"a &b"}}\n'
BIG = b'{"text":"%s"}\n' % (b"x" * (4 << 20))


def is_light(*contents):
    return stages.can_read_without_worker([Source("source", each) for each in contents])


@pytest.mark.parametrize(
    "contents",
    [[], ["a: x&y && z"], [gzip.compress(LINE * 1500)], ["a: 1", gzip.compress(BIG), gzip.compress(LINE)]],
    ids=["none", "ampersands", "many objects", "text and parts"],
)
def test_small_text_and_modest_parts_are_light(contents):
    assert is_light(*contents)


HEAVY = {
    "long text": ["#" * (128 << 10)] * 2,
    "an anchor": ["a: &x 1"],
    "an anchor at the start": ["&x a: 1"],
    "UTF-16": ["a: 1".encode("utf-16")],
    "zipped YAML": [gzip.compress(b"a: 1\n")],
    "zipped YAML that starts like JSON": [gzip.compress(LINE + b"{a: &x [1], b: *x}\n")],
    "too many bytes in all": [gzip.compress(BIG)] * 2,
    "too many objects": [gzip.compress(LINE * 1501)],
    "too many values": [gzip.compress(b'{"a":[%s0]}\n' % (b"0," * 250_000))],
    "a second member": [gzip.compress(LINE) + gzip.compress(BIG * 4)],
    "cut short": [gzip.compress(LINE)[:-4]],
    "damaged": [b"\x1f\x8bnot gzip"],
}


@pytest.mark.parametrize("case", HEAVY)
def test_what_is_large_or_may_grow_is_not(case):
    assert not is_light(*HEAVY[case])
