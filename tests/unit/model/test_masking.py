"""A made-up value, put wherever an object can hold a secret and quoted in any way, is masked."""

import base64
import contextvars
import json
import re
import urllib.parse

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from applygate.checks import words
from applygate.checks.health import causes
from applygate.cli.diff.masking import Masks
from applygate.model import masking
from applygate.model.masking import Secrets, places
from applygate.render import patching, reading
from applygate.render.errors import RenderError
from applygate.workers import pool
from tests.support import manifests as m
from tests.support import secret_places

CORE = "Zq7xK9wv"
VALUES = st.builds("{}{}{}".format, st.text(max_size=30), st.just(CORE), st.text(max_size=30))


def b64(value):
    return base64.b64encode(value.encode()).decode()


QUOTINGS = [
    str,
    repr,
    json.dumps,
    b64,
    urllib.parse.quote_plus,
    lambda value: json.dumps(json.dumps(value)),
    lambda value: json.dumps(value, ensure_ascii=False),
    lambda value: json.dumps(json.dumps(value, ensure_ascii=False), ensure_ascii=False),
    lambda value: " ".join(value.split()),
]


@given(VALUES, st.sampled_from(QUOTINGS))
def test_no_spelling_of_a_secrets_value_survives(value, quote):
    masked = Secrets.of(m.secret("s", {"key": value})).mask(f"refused: {quote(value)} !")
    assert re.sub(r"""["'\\]""", "", masked) == "refused: *** !"


@pytest.mark.parametrize("place", secret_places.HOLDERS)
@pytest.mark.parametrize("value", [CORE, f"{CORE}, and: #more", f'it\'s "{CORE}"', CORE * 30])
def test_a_value_is_masked_wherever_it_is_held(place, value):
    body = secret_places.HOLDERS[place](value)
    secrets = Secrets.of(body)
    for quoted in (value, b64(value), json.dumps(body), repr(body)):
        masked = secrets.mask(f"refused: {quoted}")
        assert masked.startswith("refused: ") and CORE not in masked and b64(value) not in masked
    diffed = json.dumps(Masks(secrets).hide(body, whole=False))
    assert CORE not in diffed and b64(value) not in diffed


@pytest.mark.parametrize("key", [f"word:{CORE}", f"word={CORE}", f"word {CORE}", f"a.b:{CORE}.c", CORE])
def test_a_key_that_is_a_mistyped_value_is_masked(key):
    body = m.secret("s", {"good": "value-1", key: None})
    secrets = Secrets.of(body)
    assert secrets.mask(f'data[{key}]: Invalid value: "{key}"') == 'data[***]: Invalid value: "***"'
    assert [secrets.spell(("data", each)) for each in (key, "good")] == ["data.***", "data.good"]
    masks = Masks(secrets)
    assert "  ***: ***" in masks.finish(yaml.dump(masks.hide(body, False)))


def test_a_patch_error_does_not_show_a_mistyped_key():
    patch = {"target": {"kind": "Secret"}, "patch": f"stringData: {{$retainKeys:{CORE}}}"}
    with pytest.raises(RenderError, match=r"stringData\.\*\*\* is not supported"):
        patching.patch(reading.read([m.secret("s", {"k": "v"})], []), [patch], {})


def test_what_is_no_secret_still_shows():
    inner = m.obj(
        m.API,
        "ManifestSet",
        "inner",
        spec={
            "manifests": [m.config_map("c", {"mode": "public-1"})],
            "manifestsYaml": m.text(m.config_map("d", {"mode": "public-2"})),
            "manifestsFrom": [{"kind": "Secret", "name": "public-3"}],
            "patches": [{"target": {"kind": "ConfigMap"}, "patch": "data: {mode: public-4}"}],
        },
    )
    assert not any(places.find([inner], whole=False)) and Masks().hide(inner, whole=False) == inner


def test_a_short_value_or_part_of_a_name_is_not_given_away_by_its_mask():
    assert masking.mask('invalid value "in"', ["in"]) == 'invalid value "***"'
    secrets = Secrets.of(m.secret("postgres-login", {"user": "postgres"}))
    assert secrets.mask("postgres-login: not postgres") == "postgres-login: not ***"


def test_old_and_new_values_that_overlap_leave_nothing_of_either():
    old, new = (Secrets.of(m.secret("s", {"k": each})) for each in ("first-second", "second-third"))
    assert (old | new).mask("<first-second-third>") == "<***>"


@given(st.integers(0, 60), st.integers(48, 140))
def test_a_long_value_that_someone_else_has_cut_is_masked(start, length):
    value = "".join(f"{number:03}z" for number in range(50))
    assert masking.mask(f"<{value[start : start + length]}>", [value]) == "<***>"


@pytest.mark.parametrize("filler", ["value.a{", "[]byte{", "[1 2 3 ", " ", '"\\', "kind: ", "a"])
def test_hostile_text_of_any_size_is_masked(filler):
    long = filler * (200_000 // len(filler))
    body = secret_places.HOLDERS["inner text"](CORE)
    body["spec"]["manifestsYaml"] += f"x: y{long}"
    masked = Secrets.of(body).mask(f"refused {CORE} {long} {CORE}")
    assert masked.startswith("refused ***") and masked.endswith("***") and CORE not in masked


@given(st.integers(0, 250), st.integers(0, 250))
def test_a_pods_words_are_masked_before_they_are_cut(before, after):
    value = "QZ" * 8
    ended = {"exitCode": 1, "message": f"{'a' * before} {value} {'b' * after}"}
    pod = {"status": {"containerStatuses": [{"name": "c", "state": {"terminated": ended}}]}}
    with masking.guarding(Secrets.of(m.secret("s", {"k": value}))):
        said = masking.before_cut(causes.pod_trouble(pod))
    assert "exited with code 1" in said and not {"Q", "Z"} & set(said)


def test_a_task_that_began_under_a_guard_is_not_left_with_it():
    with masking.guarding(Secrets.of(m.secret("s", {"k": CORE}))):
        inherited = contextvars.copy_context()
        assert inherited.run(words.line, f"{CORE}\n") == "***"
    assert inherited.run(words.line, f"{CORE}\n") == CORE


async def test_a_worker_masks_before_it_cuts_too():
    workers = pool.Pool(1, 256 << 20)
    with masking.guarding(Secrets.of(m.secret("s", {"k": CORE}))):
        guarded = masking.keeping_guard(words.line)
    try:
        assert await workers.run(guarded, f"{CORE}\n", timeout=30) == "***"
    finally:
        await workers.close()
