import pytest
from hypothesis import given
from hypothesis import strategies as st

from applygate.model import selectors, text, times


@given(st.text(), st.integers(16, 200))
def test_shortened_text_fits_and_short_text_is_untouched(words, limit):
    short = text.shorten(words, limit)
    assert len(short.encode()) <= limit
    assert short == words or len(words.encode()) > limit


def test_shortening_keeps_both_ends():
    short = text.shorten("Service web " + "x" * 999 + " is invalid", 40)
    assert short.startswith("Service web") and short.endswith("is invalid")


def test_a_retry_error_follows_the_message_only_when_there_is_one():
    assert text.with_retry_error("denied", None) == "denied"
    assert text.with_retry_error("denied", "timed out") == "denied. The last retry got no verdict: timed out"


@pytest.mark.parametrize(
    ("duration", "seconds"), [("30s", 30), ("1h30m", 5400), ("1.5s", 1.5), ("5ms", 0.005)]
)
def test_durations(duration, seconds):
    assert times.seconds(duration) == seconds


@pytest.mark.parametrize(
    ("operator", "values", "query", "matched"),
    [
        ("In", ["a", "b"], "k in (a,b)", [{"k": "a"}]),
        ("NotIn", ["a"], "k notin (a)", [{}, {"k": "z"}]),
        ("Exists", [], "k", [{"k": "a"}, {"k": "z"}]),
        ("DoesNotExist", [], "!k", [{}]),
    ],
)
def test_selectors(operator, values, query, matched):
    selector = {"matchExpressions": [{"key": "k", "operator": operator, "values": values}]}
    assert selectors.query(selector) == query
    assert [each for each in ({}, {"k": "a"}, {"k": "z"}) if selectors.matches(selector, each)] == matched
