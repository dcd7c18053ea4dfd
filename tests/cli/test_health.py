"""`applygate health`, and the file behind `--health-rules`."""

import json

import pytest

from tests.cli.support import cli, row
from tests.support import manifests as m


def widget(name="w", **status):
    return m.obj("example.com/v1", "Widget", name, namespace="shop") | ({"status": status} if status else {})


READY = widget(conditions=[{"type": "Ready", "status": "True"}])


def judged(*bodies, flags=()):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": bodies})
    done = cli("health", "-f", "-", "-o", "json", *flags, input=listed)
    return done.code, json.loads(done.out)


def test_json_keeps_the_order_and_the_duplicates_and_names_each_rule():
    code, found = judged(READY, widget(), m.config_map("c"), READY)
    assert [each["state"] for each in found] == ["Current", "InProgress", "Current", "Current"] and code == 1
    assert list(found[0]) == ["apiVersion", "kind", "namespace", "name", "state", "message", "rule"]
    assert len({each["rule"] for each in found}) == 3 and found[0] == found[3]


def test_the_table_says_what_was_not_judged_and_that_is_no_failure():
    done = cli("health", "-f", "-", input=m.text(READY, widget("other", size=3)))
    assert done.code == 0 and row(done.out, "Widget/w")[1] == "Current"
    assert "not judged" in " ".join(row(done.out, "Widget/other"))


@pytest.mark.parametrize("text", ["", "apiVersion: v1\nkind: List\nitems: []\n", "kind: [\n"])
def test_no_object_is_trouble_and_not_health(text):
    done = cli("health", "-f", "-", input=text)
    assert (done.code, done.out) == (2, "") and "standard input" in done.err


RULES = """
- target: {kind: Widget, name: other}
  for: create
- target: {group: example.com}
  for: jsonpath={.status.size}=3
  failWhen: cel=self.status.size < 0
"""


@pytest.mark.parametrize(
    "content",
    [RULES.encode(), f"healthRules:{RULES}".encode(), RULES.replace("\n", "\r\n").encode("utf-16")],
    ids=["list", "values", "windows"],
)
def test_the_first_rule_that_matches_comes_before_built_in_health(tmp_path, content):
    (tmp_path / "rules").write_bytes(content)
    bodies = READY, widget(size=3), widget(size=-1), widget("other")
    _, found = judged(*bodies, flags=["--health-rules", tmp_path / "rules"])
    assert [each["state"] for each in found] == ["InProgress", "Current", "Failed", "Current"]
    assert [each["rule"] for each in found] == [*["healthRules[1]"] * 3, "healthRules[0]"]


@pytest.mark.parametrize("command", [["health", "-f", "-"], ["run"]])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- {target: {kind: A}, fro: create}", "healthRules[0].fro: unknown field"),
        ("- {for: create}", "healthRules[0].target"),
        ("- {target: {kind: '('}}", "healthRules[0]: target.kind is not a regular expression"),
        ("- {target: {}}\n- {target: {}, for: 'cel=self.'}", "healthRules[1]"),
        ("target: {kind: A}", "expected a list of rules"),
    ],
)
def test_a_bad_rule_is_named_before_anything_starts(tmp_path, command, text, words):
    (tmp_path / "rules.yaml").write_text(text)
    done = cli(*command, "--health-rules", tmp_path / "rules.yaml", input=m.text(READY))
    assert done.code == 2 and "rules.yaml" in done.err and words in done.err
