"""A source with a digest gives the same objects however its bytes are split into keys, or is rejected."""

import gzip
import json

import pytest

from applygate.render import reading
from applygate.render.errors import RenderError
from applygate.render.manifests import Source
from tests.support import manifests as m

ONE, TWO, THREE = (m.config_map(name) for name in ("one", "two", "three"))
HIDDEN = m.obj("v1", "ServiceAccount", "hidden")


def read(*keys, pinned=True):
    sources = [Source(f"key {at}", key, continues=pinned and at > 0) for at, key in enumerate(keys)]
    return [each.body for each in reading.read([], sources)]


@pytest.mark.parametrize(
    "text",
    [
        f"{m.text(ONE)}# {json.dumps(HIDDEN)}\n",
        f"#{json.dumps(HIDDEN)}\n{m.text(ONE)}",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  a: b#c\n",
        f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata:\n  a: |\n    {json.dumps(HIDDEN)}\n",
        m.text(ONE, TWO),
    ],
)
def test_no_cut_changes_the_objects(text):
    meant, changed = read(text), 0
    for at in range(len(text) + 1):
        for keys in ([text[:at], text[at:]], [text[:at], "", text[at:]]):
            try:
                changed += read(*keys, pinned=False) != meant
                assert read(*keys) == meant
            except RenderError:
                continue
    assert changed or text == m.text(ONE, TWO)


@pytest.mark.parametrize(
    "keys",
    [
        [f"{m.text(ONE)}# ", f"{json.dumps(HIDDEN)}\n", m.text(TWO)],
        [f"{m.text(ONE)}# ", f"{json.dumps(HIDDEN)}\n{m.text(TWO)}"],
        [m.text(TWO), m.text(ONE), "#", " ", f"{json.dumps(HIDDEN)}\n"],
        [gzip.compress(each.encode()) for each in (f"{m.text(ONE)}# ", json.dumps(HIDDEN))],
    ],
)
def test_a_comment_is_not_brought_to_life_among_several_files(keys):
    assert HIDDEN in read(*keys, pinned=False)
    with pytest.raises(RenderError, match="pinned source"):
        read(*keys)


FILES = [
    m.text,
    lambda body: m.text(body).rstrip(),
    lambda body: f"---\n{m.text(body)}",
    lambda body: f"# a header\n{m.text(body)}# a footer\n",
    lambda body: m.text(body).replace("\n", "\r\n"),
    lambda body: "\ufeff" + m.text(body),
    lambda body: gzip.compress(m.text(body).encode()),
    json.dumps,
    lambda body: json.dumps(body, indent=2) + "\n",
]


@pytest.mark.parametrize("first", FILES)
def test_separate_files_are_read_as_they_are_unpinned(first):
    for second in FILES:
        assert read(first(ONE), second(TWO)) == [ONE, TWO]
        assert read("# about\n", first(ONE), "", second(TWO), first(THREE)) == [ONE, TWO, THREE]
