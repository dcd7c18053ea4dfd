import subprocess
import sys

import pytest

from tests.unit.checks.samples import verdict, widget

STATUS = {"count": 2, "name": "Ab", "none": None, "holes": [None], "many": list(range(200)), "huge": 2**70}


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("self.status.count == 2", "Met"),
        ("self.status.count < 2.5 && self.status.huge > 1", "Met"),
        ("self.status.?other.orValue(1) == 1", "Met"),
        ("self.status.name.lowerAscii() == 'ab'", "Met"),
        ("!has(self.status.none)", "Met"),
        ("self.status.none == null", "Met"),
        ("self.status.count > 2", "ValueDiffers"),
        ("int(self.status.name) > 2", "ValueDiffers"),
        ("1 / (self.status.count - 2) > 0", "ValueDiffers"),
        ("self.status.other == 1", "FieldAbsent"),
        ("self.status['other'] == 1", "FieldAbsent"),
        ("self.status.none != 'bad'", "FieldAbsent"),
        ("self.status.none.deeper == 1", "FieldAbsent"),
        ("self.status.none.exists(x, x)", "FieldAbsent"),
        ("self.status.holes[0] > 1", "FieldAbsent"),
        ("self.status.holes[0].x > 1", "FieldAbsent"),
        ("self.status.holes[0]", "FieldAbsent"),
        ("self.status.many[200] == 1", "FieldAbsent"),
        ("self.status.?other.value() == 1", "FieldAbsent"),
        ("self.status.count", "InvalidCheck"),
        ("self.?status", "InvalidCheck"),
        ("self.status.name > 1", "InvalidCheck"),
        ("self.status.name.deeper > 1", "InvalidCheck"),
        ("self.status.name.matches('(')", "InvalidCheck"),
        ("self.status.many.all(a, self.status.many.all(b, true))", "InvalidCheck"),
    ],
)
def test_outcome(source, reason):
    assert verdict(f"cel={source}", widget(STATUS)).reason == reason


@pytest.mark.parametrize(
    "source", ["1 +", "status.ready", "'text'", "1 + 'a' == 2", "(" * 99, "'\ud800'"], ids=ascii
)
def test_what_does_not_compile_is_reported_without_an_object(source):
    assert verdict(f"cel={source}", None).reason == "InvalidCheck"
    assert verdict("delete", None, f"cel={source}").message.startswith("failWhen: the CEL expression")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("self.spec.status == 'self.status'", "Met"),
        ("self['spec'].status != '' // self.status", "Met"),
        ("self.status.count == 2", "StaleStatus"),
        ("self.status.count == 3", "StaleStatus"),
        ("self['sta' + 'tus'].count == 2", "StaleStatus"),
        ("[self].all(o, o.status.count == 2)", "StaleStatus"),
    ],
)
def test_only_what_reads_status_can_be_stale(source, reason):
    body = widget({"count": 2, "observedGeneration": 0}, spec={"status": "self.status"})
    assert verdict(f"cel={source}", body).reason == reason


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("quantity(self.status.size).isGreaterThan(quantity('9Gi'))", "Met"),
        ("quantity(self.status.count) == quantity('2000m')", "Met"),
        ("quantity(self.status.size).sign() == 1 && math.sign(-2) == -1", "Met"),
        ("quantity('1.5Gi').asInteger() == 1610612736", "Met"),
        ("semver(self.status.version, true).isGreaterThan(semver('1.9.0'))", "Met"),
        ("semver(self.status.version).major() == 1", "ValueDiffers"),
        ("!quantity(self.status.version).isLessThan(quantity('1'))", "ValueDiffers"),
        ("quantity('1e999999999').add(1).asInteger() > 0", "ValueDiffers"),
        ("quantity(self.status.other).isInteger()", "FieldAbsent"),
        ("quantity(self.status.size)", "InvalidCheck"),
    ],
)
def test_quantities_and_versions_in_fields(source, reason):
    body = widget({"size": "10Gi", "count": 2, "version": "v1.10"})
    assert verdict(f"cel={source}", body).reason == reason


LISTS = {"none": [], "map": {}, "some": [{"up": True, "parts": [1]}, {"up": True, "parts": []}]}


@pytest.mark.parametrize(
    "source",
    [
        "self.status.none.all(x, x.up)",
        "self.status.map.all(key, false)",
        "self.status.some.filter(x, !x.up).all(x, x.up)",
        "self.status.some.all(x, x.up && x.parts.all(x, x > 0))",
        "has(self.status.none) && self['status'][?'none'].orValue([]).all(x, x > 1e3) // all(",
        "self.status.?other.orValue([]).all(x, x.up)",
        "1 in [1] && (self.status.none + self.status.none).all(x, x.up) == true",
        "self.status.some.filter(x, x.parts.all(p, p > 0)).size() == 2",
        "cel.bind(l, self.status.none, true ? l.all(x, x.up) : false)",
    ],
)
def test_an_empty_list_meets_no_all_and_fails_none(source):
    found = verdict(f"cel={source}", widget(LISTS))
    assert found.state == "Pending" and found.message.endswith("size(LIST) == 0 || LIST.all(...)")
    assert verdict("delete", widget(LISTS), f"cel={source}").state == "Pending"


@pytest.mark.parametrize(
    "source",
    [
        "self.status.some.all(x, x.up)",
        "!self.status.none.exists(x, !x.up)",
        "size(self.status.none) == 0 || self.status.none.all(x, x.up)",
        "self.status.none.size() <= 3 && self.status.none.all(x, x.up)",
        "self.status.some.exists(x, x.parts.all(p, p > 0))",
        "self.status.none.all(x, x.up) || self.status.some.all(x, x.up)",
        "!self.status.some.all(x, !x.up) && '[].all(x, x)' != ''",
        "[[[[[[1]]]]]].all(a, a.all(b, b.all(c, c.all(d, d.all(e, e.all(f, f == 1))))))",
    ],
)
def test_an_all_that_has_entries_or_allows_for_none_is_met(source):
    assert verdict(f"cel={source}", widget(LISTS)).reason == "Met"


def test_a_condition_that_is_named_must_be_fresh():
    body = widget({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 0}]})
    assert verdict("cel=self.status.conditions.exists(c, c.type == 'Ready')", body).reason == "StaleStatus"


def test_parsing_does_not_load_the_library():
    code = (
        "import sys; from applygate.checks import evaluate, expression, typos; expression.parse('cel=true');"
        "print('cel_expr_python' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
