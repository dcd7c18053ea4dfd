import pickle
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from applygate.checks import expression, words
from applygate.checks.jsonpath import paths
from applygate.model.objects import dig
from tests.unit.checks import samples

NODES = samples.widget({"nodes": [{"name": "a=]", "port": 80, "up": True}, {"name": "b", "port": 443.5}]})


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("status.nodes[-1].name", [(1, "name")]),
        ("{status.nodes[1,0,1]}", [(1,), (0,)]),
        (".status.nodes[::2]", [(0,)]),
        (".status.nodes[-1:]", [(1,)]),
        (".status.nodes[:]", [(0,), (1,)]),
        (".status.nodes[?(@.up)]", [(0,)]),
        (".status.nodes[?(@.up==true)]", [(0,)]),
        (".status.nodes[?(@.up==1)]", []),
        ('.status.nodes[?( @.name == "a=]" )].port', [(0, "port")]),
        (".status.nodes[?(@.port>=80.5)]", [(1,)]),
        (".status.nodes[?(100>@.port)]", [(0,)]),
        ('.status.nodes[?(@.port<"z")]', []),
        ("..up", [(0, "up")]),
        (".status..[1]", [(1,)]),
        (".status.nodes[0].name[0]", []),
    ],
)
def test_locate_gives_concrete_places(path, expected):
    assert paths.locate(path, NODES) == [("status", "nodes", *place) for place in expected]


@pytest.mark.parametrize(
    "path",
    [
        *(
            "",
            ".",
            "{}",
            ".a.",
            ".a..",
            ".a[",
            ".a[b]",
            ".a[1:2:0]",
            ".a]",
            "{.a}{.b}",
            "{.a",
            ".a b",
            ".a\\",
        ),
        *(".a[?(@.b=1)]", ".a[?(@.b==c)]", ".a[?(1==1)]", ".a[?(@.b[?(@.c)])]", ".a" * 100, "{range .a[*]}"),
    ],
)
def test_a_malformed_path_is_refused_on_any_object(path):
    with pytest.raises(expression.InvalidCheck):
        paths.locate(path, {})


@pytest.mark.parametrize("path", ["..*" * 20, "[0,0,0,0,0,0]" * 30, "..[?(@..*..*==@..*..*)]"])
def test_a_path_whose_results_multiply_is_refused(path):
    deep = 1
    for _ in range(40):
        deep = [deep, 1]
    with pytest.raises(expression.InvalidCheck, match="visits more than"):
        paths.locate(".a" + path, {"a": deep})


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("Ready", "did you mean condition=Ready"),
        ("condition=Ready=", "drop the ="),
        ("condition=Ready!=True", "cel="),
        ("condition=Ready==True", "cel="),
        ("jsonpath={.a}>=1", "cel="),
        ("jsonpath={.a}==1", "single ="),
        ("cel= ", "cel=self"),
        ("delete=true", "create or delete"),
        ("cel=" + "x" * 10_000, "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_refusal_names_the_fix(text, fix):
    with pytest.raises(expression.InvalidCheck, match=fix):
        expression.parse(text)


@pytest.mark.parametrize(
    ("text", "path", "value"),
    [
        ("jsonpath='{.a}=b'", "{.a}", "b"),
        ("jsonpath='{.a}'='b c'", "{.a}", "b c"),
        ("jsonpath='{.a[?(@.b=='c')].d}'=e", "{.a[?(@.b=='c')].d}", "e"),
        ('jsonpath={.a}=""', "{.a}", ""),
        ('jsonpath={.a}="=b"', "{.a}", "=b"),
        ("jsonpath=.a['x=y']=it's", ".a['x=y']", "it's"),
        ("jsonpath={.a}\n", "{.a}", None),
    ],
)
def test_path_and_value_part_at_the_right_sign(text, path, value):
    assert expression.parse(text) == expression.JsonPath(text, path, value)


@pytest.mark.parametrize(
    "text", ["create", "DELETE", "healthy", "condition=A", "jsonpath=.a[0]=1", "cel=1 +"]
)
def test_a_check_survives_the_trip_to_a_worker(text):
    check = expression.parse(text)
    assert pickle.loads(pickle.dumps(check)) == check
    assert check.text == text


def test_mutated_checks_always_give_a_one_line_verdict():
    chance, cases = random.Random(1), samples.cases("wait")
    pieces = [*".[]{}()?@$*,:=!<>'\"\\ -0\n\x00\ud800²٣", "..", "[?(", "==", "9" * 40]
    reasons = set()
    for _ in range(10_000):
        case = chance.choice(cases)
        text = case["for"]
        for _ in range(chance.randint(1, 3)):
            at = chance.randint(0, len(text))
            text = text[:at] + chance.choice(pieces) + text[at + chance.randint(0, 2) :]
        found = samples.verdict(text, case["object"])
        assert found.message.isprintable() and 0 < len(found.message) <= words.LIMIT, text
        reasons.add(found.reason)
    assert reasons == {"Met", "InvalidCheck", "FieldAbsent", "StaleStatus", "ValueDiffers"}


@pytest.mark.parametrize("piece", ["[", "'", '"\\', "[?(", " ", "'= ", "\\", ".", "{", "[0,"])
def test_long_repetition_is_refused(piece):
    with pytest.raises(expression.InvalidCheck):
        expression.parse(f"jsonpath={piece * (4000 // len(piece))}(")


@settings(derandomize=True)
@given(st.text(min_size=1).filter(lambda key: key != "*"), st.integers())
def test_any_key_can_be_written(key, value):
    escaped = "".join(f"\\{character}" for character in key)
    assert samples.verdict(f"jsonpath={{['{escaped}']}}={value}", {key: value}).state == "Met"
    assert paths.locate(f".{escaped}.x", {key: {"x": 1}}) == [(key, "x")]


@settings(derandomize=True)
@given(samples.json_values)
def test_descent_finds_every_place_once(value):
    body = {"a": value}
    found = paths.follow(expression.parse("jsonpath=..*").steps, body).matches
    assert set(found) == set(samples.places(body)) - {()}
    assert all(dig(body, *place) == match for place, match in found.items())
