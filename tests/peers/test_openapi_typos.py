"""Each schema case against the documents that a real API server publishes."""

import json
import time

import pytest

from applygate.checks import expression
from applygate.sandbox import api
from applygate.schema import document
from tests.unit.checks import samples

# Other tests install example.com kinds on the same server.
GROUP = "typos.example.com"
CASES = [
    json.loads(json.dumps(case).replace("example.com", GROUP)) if "crd" in case else case
    for case in samples.cases("schema")
]


@pytest.fixture(scope="module")
def schema_of(plane):
    crds = {case["crd"]["metadata"]["name"]: case["crd"] for case in CASES if "crd" in case}
    for crd in crds.values():
        plane.api.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
    documents = {}

    def find(api_version, kind):
        deadline = time.monotonic() + 60
        while not (schema := document.find(documents.get(api_version, {}), api_version, kind)):
            assert time.monotonic() < deadline, f"{kind} is not published"
            try:
                prefix = "apis" if "/" in api_version else "api"
                documents[api_version] = plane.api.request("GET", f"/openapi/v3/{prefix}/{api_version}")
            except api.StatusError:
                time.sleep(0.1)
        return schema

    yield find
    plane.kubectl("delete", "crd", *crds, "--wait=false")


@pytest.mark.parametrize("case", CASES, ids=samples.case_id)
def test_case(schema_of, case):
    message = samples.typo(expression.parse(case["for"]), schema_of(case["apiVersion"], case["kind"]))
    assert ("UnknownField" if message else "waits") == case["verdict"], message
    if "suggest" in case:
        assert message.endswith(f"did you mean {case['suggest']}")


def test_each_version_has_its_own_schema(schema_of):
    check = expression.parse("jsonpath={.status.ready}=true")
    assert "no field ready" in samples.typo(check, schema_of(f"{GROUP}/v1", "Sprocket"))
    assert samples.typo(check, schema_of(f"{GROUP}/v2", "Sprocket")) is None


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/namespaces/default",
        "/apis/apiregistration.k8s.io/v1/apiservices/v1.",
        f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.{GROUP}",
    ],
)
def test_no_field_of_a_live_object_is_called_a_typo(plane, schema_of, path):
    live = plane.api.request("GET", path)
    schema = schema_of(live["apiVersion"], live["kind"])
    for place in list(samples.places(live))[1:]:
        check = expression.parse("jsonpath=" + "".join(f"[{json.dumps(part)}]" for part in place))
        assert samples.typo(check, schema) is None
