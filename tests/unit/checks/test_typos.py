"""Misspelt fields are found in schemas of every shape. tests/peers tries the real server's documents."""

import pytest

from applygate.checks import expression
from applygate.schema import document
from tests.unit.checks.samples import typo

TEXT = {"type": "string"}
TREE = {"$ref": "#/components/schemas/Tree"}


def holding(**properties):
    return {"type": "object", "properties": properties}


STATUS = holding(
    ready={"type": "boolean"},
    tree=TREE,
    labels={"type": "object", "additionalProperties": TEXT},
    loose={"type": "array", "items": holding(a=TEXT), "x-kubernetes-preserve-unknown-fields": True},
    lost={"$ref": "#/components/schemas/Missing"},
)
COMPONENTS = {"Tree": holding(leaf=TEXT, branches={"type": "array", "items": TREE})}
SCHEMA = document.Schema(holding(status=STATUS), COMPONENTS)


@pytest.mark.parametrize(
    "text",
    [
        "healthy",
        "jsonpath=.status['raedy','ready']",
        "jsonpath=.status.*.leaf",
        "jsonpath=.status.tree..branches[0].branches[*].leaf",
        "jsonpath=.status.loose[0].other",
        "jsonpath=.status.lost.anything[0]",
        "cel=self.status.ready && self.status.labels['a.b'].startsWith('x')",
        "cel=self.status.raedy || self.status.ready",
        "cel=(self.status.raedy || self.status.ready) && true",
        "cel=!has(self.status.raedy)",
        "cel=self.status.?raedy.orValue(true)",
        "cel=self.status.ready ? true : self.status.raedy",
        "cel=self.status.loose.all(self, self.a == '')",
        "cel='self.status.raedy' != '' // self.status.raedy",
    ],
)
def test_in_doubt_it_waits(text):
    assert typo(expression.parse(text), SCHEMA) is None


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("jsonpath=.status.READY", "did you mean ready"),
        ("jsonpath=.status.tree..laef", "no field laef below .status.tree; did you mean leaf"),
        ("jsonpath=.status.tree.branches.leaf", "as in .status.tree.branches[0].leaf"),
        ("jsonpath=.status.tree[?(@.leaf)]", "is not a list"),
        ("jsonpath=.status.labels.a.b", "write a dot in a key as \\."),
        ("jsonpath=.status.zzz", "it has labels, loose, lost, ready, tree"),
        ("condition=Ready", "has no conditions"),
        ("cel=has(self.status.raedy) && self.status.raedy", "did you mean ready"),
        ("cel=size(self.status.lables) > 0", "did you mean labels"),
    ],
)
def test_a_certain_mistake_comes_with_its_fix(text, phrase):
    assert phrase in typo(expression.parse(text), SCHEMA)
