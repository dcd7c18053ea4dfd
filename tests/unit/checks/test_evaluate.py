import pytest

from tests.unit.checks import samples
from tests.unit.checks.samples import verdict, widget

BOTH = [{"type": "Ready", "status": "True"}, {"type": "Failed", "status": "True", "message": "out of\ndisk"}]


@pytest.mark.parametrize("case", samples.cases("wait"), ids=samples.case_id)
def test_case(case):
    found = verdict(case["for"], case["object"])
    assert (found.state, found.reason) == (case["state"], case.get("reason", "Met"))


@pytest.mark.parametrize(
    ("text", "fail_when", "body", "reason"),
    [
        ("delete", None, None, "Met"),
        ("delete", None, widget(), "ValueDiffers"),
        ("create", None, None, "ObjectNotFound"),
        ("create", None, widget({"observedGeneration": 0}), "Met"),
        ("healthy", "delete", None, "CheckFailed"),
        ("healthy", "condition=Failed", None, "ObjectNotFound"),
        ("condition=Ready", "condition=Failed", widget({"conditions": BOTH}), "Met"),
        ("condition=Done", "condition=Failed", widget({"conditions": BOTH}), "CheckFailed"),
        (
            "condition=Done",
            "condition=Failed",
            widget({"conditions": BOTH, "observedGeneration": 0}),
            "FieldAbsent",
        ),
        ("condition=Ready", "jsonpath=.status=x", widget({"conditions": BOTH}), "InvalidCheck"),
        ("healthy", None, widget({"conditions": [{"type": "Stalled", "status": "True"}]}), "CheckFailed"),
        (
            "healthy",
            None,
            widget({"conditions": [{"type": "Stalled", "status": "True", "observedGeneration": 0}]}),
            "StaleStatus",
        ),
        ("jsonpath=.status.up[*]=true", None, widget({"up": [True, None]}), "FieldAbsent"),
        ("jsonpath=.status.up[*]=true", None, widget({"up": [True, False]}), "ValueDiffers"),
        ("jsonpath=..phase=Up", None, widget({"phase": "Up", "observedGeneration": 0}), "StaleStatus"),
        ("jsonpath=.status.phase=Up", None, widget({"phase": "Up", "observedGeneration": "5f7c9"}), "Met"),
        (
            "jsonpath=.status.conditions[0].status=True",
            None,
            widget({"conditions": [BOTH[0] | {"observedGeneration": 0}]}),
            "StaleStatus",
        ),
        (
            "jsonpath=.status.numberReady=0",
            None,
            widget({"numberReady": 0}, apiVersion="apps/v1", kind="DaemonSet"),
            "StaleStatus",
        ),
    ],
)
def test_precedence(text, fail_when, body, reason):
    assert verdict(text, body, fail_when).reason == reason


@pytest.mark.parametrize(
    "text", ["condition=Ready", "healthy", "jsonpath=.status.conditions", "cel=has(self.status)"]
)
def test_what_makes_a_status_stale(text):
    lagging = widget({"conditions": BOTH[:1], "observedGeneration": 1}, generation=2)
    assert verdict(text, lagging).reason == "StaleStatus"
    assert verdict(text, lagging, ignore_observed_generation=True).reason == "Met"

    own = widget({"conditions": BOTH}, apiVersion="applygate.dev/v1alpha1", kind="ManifestSet")
    own["metadata"]["annotations"] = {"applygate.dev/requested-at": "again"}
    assert verdict(text, own).reason == "StaleStatus"
    own["status"]["lastHandledRequest"] = "again"
    assert verdict(text, own).reason == "Met"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("condition=Done", "condition Done=True: it is absent; there are Failed, Ready"),
        ("condition=Failed=False", "condition Failed=False: it is True: out of disk"),
        ("jsonpath=.status.count=3", ".status.count=3: it is 2"),
        ("jsonpath=.status.ip", "a value at .status.ip: .status has no ip, only conditions, count"),
        (
            "jsonpath=.status.conditions[2]",
            "a value at .status.conditions[2]: .status.conditions is a list of 2",
        ),
        ("cel=self.status.count > 2", "self.status.count > 2: it is false: status.count is 2"),
        ("cel=self.status.ip != ''", "self.status.ip != '': self.status has no ip, only conditions, count"),
    ],
)
def test_a_message_says_what_is_wanted_and_what_is_there(text, message):
    assert verdict(text, widget({"conditions": BOTH, "count": 2})).message == f"waiting for {message}"


def test_an_empty_filter_lists_what_it_saw():
    found = verdict('jsonpath=.status.conditions[?(@.type=="Done")]', widget({"conditions": BOTH}))
    assert found.message.endswith("it sees Failed, Ready")


@pytest.mark.parametrize(
    "text",
    [
        "jsonpath=.data.password=guess42",
        "jsonpath=.data.password=hunter2",
        "jsonpath=.data.password",
        "jsonpath=.data",
        "jsonpath=.data=guess42",
        "jsonpath=.data.other=guess42",
        "jsonpath=.data.password==guess42",
        'jsonpath=.metadata.finalizers[?(@=="guess42")]',
        "cel=self.data.password == 'guess42'",
        "cel=self.data.password == 'hunter2'",
        "cel=self.data[self.data.password] == 'guess42'",
        "cel=self.data.password.matches('(' + self.data.password)",
        "cel=self.data.password",
        "cel=self.data.password 'guess42'",
    ],
)
def test_a_secret_shows_no_value(text):
    body = widget(apiVersion="v1", kind="Secret", data={"password": "hunter2"})
    body["metadata"]["finalizers"] = ["hunter2"]
    shown = repr([verdict(text, body), verdict("delete", body, text), verdict(text, None, masked=True)])
    assert "hunter2" not in shown and "guess42" not in shown
