"""The docs against the product: their examples, their links and their list of reasons."""

import re
import runpy
import textwrap
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml

from applygate.model import names
from applygate.model.reasons import Reason
from applygate.sandbox import api

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def resources(bodies):
    """Complete sets and gates, and those that they embed."""
    for body in bodies:
        if isinstance(body, dict) and body.get("kind") in names.PLURALS and "spec" in body:
            yield body
            yield from resources(body["spec"].get("manifests", ()))


def examples(page):
    for language, block in FENCE.findall(page.read_text()):
        if language == "yaml":
            yield from resources(yaml.safe_load_all(textwrap.dedent(block)))


def dry_run(plane, body):
    path = f"/apis/{body['apiVersion']}/namespaces/default/{names.PLURALS[body['kind']]}"
    placed = body | {"metadata": body["metadata"] | {"namespace": "default"}}
    plane.api.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", placed)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(body, id=f"{page.name}-{body['kind']}-{body['metadata']['name']}")
        for page in PAGES
        for body in examples(page)
    ],
)
def test_the_server_accepts_the_example(installed, body):
    dry_run(installed, body)


@pytest.mark.parametrize("kind", names.PLURALS)
def test_each_kind_has_an_example_in_which_a_misspelt_field_would_be_caught(installed, kind):
    body = next(each for each in examples(ROOT / f"docs/{kind.lower()}.md") if each["kind"] == kind)
    with pytest.raises(api.StatusError, match=r"unknown field .*spec\.timeuot"):
        dry_run(installed, body | {"spec": body["spec"] | {"timeuot": "1m"}})


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))


def test_relative_links_resolve():
    links = [
        (page, link)
        for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
        for link in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page)))
        if not re.match(r"[a-z]+:", link)
    ]
    assert links
    assert [f"{page.name}: {link}" for page, link in links if not resolves(page, link)] == []


def test_the_generated_pages_are_current():
    generated = runpy.run_path(ROOT / "docs/generate.py")["pages"]()
    assert {name: (ROOT / "docs" / name).read_text() for name in generated} == generated, "run `make docs`"


def test_the_listed_reasons_are_those_that_the_source_can_give():
    source = "".join(file.read_text() for file in (ROOT / "operator/applygate").rglob("*.py"))
    assert set(re.findall(r"\bReason\.([A-Z_]+)", source)) == set(Reason.__members__)
    listed = re.findall(r"^\| `(\w+)` \|", prose(ROOT / "docs/reasons.md"), re.MULTILINE)
    assert set(listed) == set(Reason) - {Reason.NOT_OBSERVED}  # which only the command line gives
