"""The lines of a diff, and its forms for scripts and for pull requests."""

import json
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from applygate.cli.diff import lines, markdown, report
from applygate.model import names
from applygate.model.objects import ObjectId
from tests.cli.applying import applied, as_account
from tests.cli.support import cli
from tests.cli.test_diff import diff
from tests.support import manifests as m

WORDS = st.text("ab1 :#-'\"{/.", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(VALUES)
def test_the_lines_of_a_new_object_are_yaml_that_means_the_object(value):
    assert yaml.safe_load("\n".join(line.text for line in lines.compare(None, {"a": value}))) == {"a": value}


@pytest.mark.parametrize("first", ["# ends with a space ", "\ttab", "windows\r"])
def test_one_line_of_a_config_file_shows_as_that_line(first):
    before = "\n".join([first, *(f"option{n} on" for n in range(40))])
    found = lines.compare({"data": {"conf": before}}, {"data": {"conf": before.replace("20 on", "20 off")}})
    assert [(sign, text.strip()) for sign, text in found if sign != " "] == [
        ("@", "data.conf"),
        ("-", "option20 on"),
        ("+", "option20 off"),
    ]


def test_each_change_is_headed_by_its_container():
    def pod(tag):
        return {"containers": [{"name": name, "image": f"{name}:{tag}"} for name in ("app", "proxy")]}

    assert [text for sign, text in lines.compare(pod(1), pod(2)) if sign in "@+"] == [
        "containers[app]",
        "- image: app:2",
        "containers[proxy]",
        "- image: proxy:2",
    ]


def test_markdown_fits_a_comment_and_keeps_text_as_text():
    hostile = "``` </details> @everyone [a](b) <img src=x>\n# title"

    def one(number, action):
        id_ = ObjectId("rbac.authorization.k8s.io", "Role", "shop", f"{number}{hostile}")
        changed = [lines.DiffLine("+", hostile)] * 50
        return report.ObjectDiff(id_, action, "", True, None, [hostile], (), changed)

    found = [*(one(number, "refused") for number in range(2000)), one("last", "prune")]
    written = markdown.write([report.SetDiff(names.Key("shop", "app"), found)])
    assert len(written) <= markdown.MOST_CHARACTERS and "Left out" in written
    assert "1 to prune, 2000 refused" in written.splitlines()[0] and "### Deleted (1)" in written
    outside_code = re.sub(r"(?s)(`+)(?!`).*?(?<!`)\1(?!`)", "", written)
    assert not re.search(r"@|<img|\[a\]|^# ", outside_code, re.MULTILINE)
    assert outside_code.count("<details>") == outside_code.count("</details>") > 0


def test_json_and_markdown_of_a_real_release_show_no_secret(space):
    applied(space, m.secret("login", {"key": "old-value"}), m.config_map("gone"), flags=["--set=app"])
    bodies = m.secret("login", {"key": "new-value"}), m.config_map("new")
    as_json, as_markdown = (
        diff(space, *bodies, flags=["--set=app", "-o", each]) for each in ("json", "markdown")
    )
    [found] = json.loads(as_json.out)["sets"]
    assert (as_json.code, found["counts"]) == (1, {"change": 1, "create": 1, "prune": 1})
    assert re.findall("(?m)^### (\\w+)", as_markdown.out) == ["Deleted", "Secrets", "Objects"]
    assert all("*** (after)" in each.out and "dmFsdW" not in each.out for each in (as_json, as_markdown))


def test_what_may_not_be_read_is_trouble_and_is_not_shown_as_new(space):
    done = cli(
        "diff", "-f", "-", *as_account(space, role="view"), input=m.text(m.secret("login", {"a": "b"}))
    )
    assert done.code == 2 and "Forbidden" in done.out and "+ kind" not in done.out
