"""An error that quotes the manifest is not mistaken for what the manifest says."""

import pytest

from tests.support import manifests as m
from tests.support.promises import is_true


@pytest.mark.parametrize(
    "words", ["failed calling webhook", "denied the request", "request is too large", "violates PodSecurity"]
)
def test_a_job_is_diagnosed_whatever_its_script_says(space, words):
    def job(image):
        body = m.job("j", image)
        body["spec"]["template"]["spec"]["containers"][0]["args"] = [f"echo {words}"]
        return body

    space.wait(space.set("app", job("task:succeed")), lambda body: is_true(body, "Applied"))
    apply = space.stalled(space.set("app", job("other:succeed")))["status"]["objects"][0]["apply"]
    assert apply["reason"] == "Immutable"
    assert [each["path"] for each in apply["fields"]] == ["spec.template.spec.containers[0].image"]
