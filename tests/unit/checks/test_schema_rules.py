"""Values, conditions and CEL expressions that a schema rules out, and those that only look like it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from applygate.checks import expression, typos
from applygate.checks.cel import type_checking
from applygate.schema import document
from tests.unit.checks.samples import typo, verdict, widget
from tests.unit.checks.test_typos import TEXT, holding

COUNT, FLAG = {"type": "integer"}, {"type": "boolean"}


def listing(**properties):
    return {"type": "array", "items": holding(**properties)}


def one_of(*values):
    return {"type": "string", "enum": list(values)}


def kind(**status):
    return document.Schema(holding(status=holding(**status)), {})


SCHEMA = kind(
    phase=one_of("Pending", "Succeeded"),
    ready=FLAG,
    count=COUNT,
    ratio={"type": "number"},
    port={"x-kubernetes-int-or-string": True},
    loose={"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    zones={"type": "object", "additionalProperties": holding(up=FLAG)},
    conditions=listing(type=one_of("Ready", "Synced"), status=one_of("True", "False")),
    shards=listing(name=TEXT, up=FLAG, disks=listing(size=COUNT)),
)


def mistake(text, schema=SCHEMA):
    return typo(expression.parse(text), schema)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (
            "jsonpath=.status.phase=Completed",
            "one of Pending, Succeeded, and never Completed; did you mean Succ",
        ),
        ("jsonpath=.status.phase=pending", "did you mean Pending"),
        ("jsonpath=.status.ready=True", "is true or false, and never True; did you mean true"),
        ("jsonpath=.status.count=many", "is an integer"),
        ("jsonpath=.status.count=3.0", "did you mean 3"),
        ("jsonpath=.status.shards=a", "go on to a field"),
        ("jsonpath=.status.shards[?(@.up=='true')].name", "did you mean true"),
        ("jsonpath=.status.conditions[?(@.status==true)]", 'did you mean "True"'),
        ("jsonpath=.status.conditions[?(@.type=='Redy')].status=True", 'did you mean "Ready"'),
        ("jsonpath=.status['shards.nmae']", "is a list"),
        ("jsonpath=['status.raedy']", "did you mean ready"),
        ("condition=Healthy", "type is one of Ready, Synced"),
        ("condition=Ready=Unknown", "status is one of False, True"),
        ("cel=self.status.phase == 'Done'", "is one of"),
        ("cel='3' == self.status.count", "did you mean 3"),
        ("cel=self.status.count >= '3'", "is an integer"),
        ("cel=self.status.phase in ['Done', 'Up']", "is one of"),
        ("cel=self.status.ready && !(self.status.phase != 'Done')", "is one of"),
        ("cel=self.status.shards[0].nmae == 'a'", "self.status.shards[0]; did you mean name"),
        ("cel=self.status.zones['a'].upp", "did you mean up"),
        ("cel=self.status.shards.exists(s, s.nmae == 'a' && s.up)", "did you mean name"),
        ("cel=!self.status.shards.exists(s, s.nmae == 'a' && s.up)", "did you mean name"),
        ("cel=self.status.shards.all(s, s.upp)", "did you mean up"),
        ("cel=self.status.shards.exists_one(s, s['upp'])", "did you mean up"),
        ("cel=self.status.shards.all(s, s.disks.exists(d, d.sise > 1))", "did you mean size"),
        ("cel=size(self.status.shards.filter(s, s.upp)) > 0", "did you mean up"),
        ("cel=self.status.shards.filter(s, s.up)[0].nmae == 'a'", "did you mean name"),
        ("cel='a' in self.status.shards.map(s, s.nmae)", "did you mean name"),
        ("cel=self.status.shards.map(s, s.up, s.nmae) == ['a']", "did you mean name"),
        ("cel=cel.bind(s, self.status, s.raedy)", "did you mean ready"),
        ("cel=self.status.conditions.exists(c, c.status == true)", 'did you mean "True"'),
        ("cel=self.status.conditions.filter(c, c.type == 'Up').size() >= 1", "is one of"),
    ],
)
def test_what_can_never_be_met_is_reported_with_its_fix(text, phrase):
    assert phrase in mistake(text)


@pytest.mark.parametrize(
    "text",
    [
        "jsonpath=.status.ready=false",
        "jsonpath=.status.count=-3",
        "jsonpath=.status.ratio=1e3",
        "jsonpath=.status.port=http",
        "jsonpath=.status.loose.a=True",
        "jsonpath=.status.*=anything",
        "jsonpath=.status['ready','count','phase']=true",
        "jsonpath=.status.conditions[0]['type','status']=Ready",
        "jsonpath=['status.ready']=true",
        "jsonpath=.status.zones['a.b'].up=true",
        "jsonpath=.status.conditions[?(@.type!='Up')]",
        "condition=ready=false",
        "cel=self.status.phase != 'Done'",
        "cel=self.status.phase in ['Done', 'Succeeded']",
        "cel=self.status.count == 3.0 && self.status.count > 2.5",
        "cel=self.status.ready == null",
        "cel=self.status.zones.all(name, name.startsWith('a') && self.status.zones[name].up)",
        "cel=self.status.shards.exists(s, s.nmae == 'a' || s.name == 'a')",
        "cel=self.status.shards.all(s, !has(s.later) || s.later)",
        "cel=!self.status.shards.exists(s, has(s.later) && s.later)",
        "cel=self.status.shards.all(s, s.?later.orValue(true))",
        "cel=self.status.shards.exists(s, s.upp) || self.status.ready",
        "cel=self.status.shards.map(s, s.disks).all(s, s[0].size > 0)",
        "cel=self.status.shards.all(s, s.disks.all(s, s.size > 0))",
        "cel=self.status.conditions.filter(c, c.type == 'Up').size() == 0",
        "cel=!self.status.conditions.exists(c, c.type == 'Up')",
    ],
)
def test_what_may_be_met_waits(text):
    assert mistake(text) is None


ATOMS = [
    *("self.status.ready", "self.status.raedy", "has(self.status.raedy)", "self.status.count == 1"),
    *("self.status.count == '1'", "self.status.phase != 'Done'", "self.status.phase == 'Done'"),
    *("self.status.shards.exists(s, s.upp)", "self.status.shards.all(s, s.up)", "self.status.shards[0].up"),
    "self.status.shards.filter(s, s.up == 'true').size() > 0",
]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.builds("!({})".format, inner)
        | st.builds("({} {} {})".format, inner, st.sampled_from(["&&", "||", "=="]), inner)
        | st.builds("({} ? {} : {})".format, inner, inner, inner)
    ),
    max_leaves=5,
)


@given(EXPRESSIONS, st.booleans(), st.booleans())
def test_an_expression_that_is_true_of_a_valid_object_is_never_ruled_out(source, ready, up):
    body = widget({"ready": ready, "count": 1, "phase": "Pending", "shards": [{"name": "a", "up": up}]})
    assert not (verdict(f"cel={source}", body).state == "Met" and mistake(f"cel={source}"))


@given(st.lists(st.sampled_from([*"()[]{}.,?:!-", "self", "a", "all", "'b'", "1", "&&", "==", "in", ".?"])))
def test_no_text_makes_the_reading_of_cel_raise(tokens):
    assert isinstance(mistake("cel=self " + " ".join(tokens)), str | None)


@pytest.mark.parametrize("source", ["(" * 2000, "!" * 4000 + "a", "self" + ".a" * 2000, "1" + "+1" * 2000])
def test_a_deep_expression_has_no_tree(source):
    assert type_checking.parse(source) is None


def test_conditions_of_another_shape_come_with_a_check_that_works():
    assert "have no type, only state" in mistake("condition=Up", kind(conditions=listing(state=TEXT)))
    assert "are no list" in mistake("condition=Up", kind(conditions=holding(up=FLAG)))
    nested = kind(ancestors=listing(conditions=listing(type=TEXT, status=TEXT)))
    advised = mistake("condition=Up", nested).partition("so use ")[2]
    assert mistake(advised, nested) is None
    assert (
        verdict(advised, widget({"ancestors": [{"conditions": [{"type": "Up", "status": "True"}]}]})).state
        == "Met"
    )


@pytest.mark.parametrize(
    ("text", "status", "disproved"),
    [
        ("jsonpath=.status.phase=Done", {"phase": "Pending"}, False),
        ("jsonpath=.status.phase=Done", {"phase": "Legacy"}, True),
        ("cel=self.status.shards.exists(s, s.upp)", {"shards": []}, False),
        ("cel=self.status.shards.exists(s, s.upp)", {"shards": [{"upp": False}]}, True),
        ("condition=Healthy", {"conditions": [{"type": "Healthy", "status": "False"}]}, True),
    ],
)
def test_a_value_that_is_there_beats_the_schema(text, status, disproved):
    found = typos.find(expression.parse(text), SCHEMA, masked=False)
    assert typos.disproves(widget(status), found) == disproved


@pytest.mark.parametrize(
    "text",
    [
        "jsonpath=.status.ready=guess42",
        "jsonpath=.status.shards[?(@.up=='guess42')]",
        "cel=self.status.count == 'guess42'",
        "condition=Ready=guess42",
    ],
)
def test_a_masked_mistake_does_not_repeat_the_value(text):
    assert "guess42" not in typos.find(expression.parse(text), SCHEMA, masked=True).message
