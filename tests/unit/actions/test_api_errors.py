"""The server's errors are classified by what the server says, never by the manifest that it quotes."""

import json

import pytest

from applygate.actions import api_errors
from applygate.kube.errors import NOT_SENT, ApiError

FORBIDDEN = 'pods "web" is forbidden: '
UNTYPED = "failed to create typed patch object (shop/web; /v1, Kind=Pod): "
DENIED = 'admission webhook "a.example.com" denied the request: '
SILENT = 'Internal error occurred: failed calling webhook "a.example.com": failed to call webhook: EOF'
POLICY = FORBIDDEN + "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no"
RBAC = FORBIDDEN + 'User "u" cannot patch resource "pods" in API group "" in the namespace "shop"'
# code, message, reason, and whether the object's values are at fault
ERRORS = [
    (400, DENIED + "no", "AdmissionDenied", True),
    (409, DENIED + "no", "AdmissionDenied", True),
    (422, POLICY, "AdmissionDenied", True),
    (403, FORBIDDEN + "policy 'p' with binding 'b' denied request: no", "AdmissionDenied", True),
    (403, FORBIDDEN + 'violates PodSecurity "baseline:latest": privileged', "AdmissionDenied", True),
    (500, SILENT, "Unavailable", False),
    (403, RBAC, "Forbidden", False),
    (403, FORBIDDEN + "exceeded quota: q, requested: pods=1", "Forbidden", False),
    (403, FORBIDDEN + "only dynamically provisioned pvc can be resized", "Forbidden", True),
    (422, 'Job.batch "j" is invalid: spec.template: field is immutable', "Invalid", True),
    (500, UNTYPED + ".spec.x: field not declared in schema", "Invalid", False),
    (500, "failed to convert new object (shop/web; /v1, Kind=Pod) to proper version", "Invalid", False),
    (500, "etcdserver: request is too large", "Invalid", False),
    (
        500,
        "rpc error: code = ResourceExhausted desc = trying to send message larger than max",
        "Invalid",
        False,
    ),
    (404, "the server could not find the requested resource", "UnknownKind", False),
    (503, "the server is currently unable to handle the request", "Unavailable", False),
]
QUOTED = [*(message for _, message, *_ in ERRORS), "resourceVersion", "request is too large"]


def classify(error):
    questions = (
        api_errors.reason,
        api_errors.rbac_denial,
        api_errors.is_about_content,
        api_errors.is_over_quota,
        api_errors.is_conflict,
        api_errors.is_in_doubt,
        api_errors.may_be_failed_merge,
        api_errors.rejects_resource_version,
        api_errors.silent_webhook,
        api_errors.denied_by,
    )
    return [each(error) for each in questions]


@pytest.mark.parametrize(("code", "message", "reason", "about_content"), ERRORS)
def test_each_error_has_its_reason_whatever_it_quotes(code, message, reason, about_content):
    error = ApiError(code, message)
    assert (api_errors.reason(error), api_errors.is_about_content(error)) == (reason, about_content)
    for text in QUOTED:
        quoting = ApiError(code, f"{message}\nInvalid value: {json.dumps(text)}")
        assert classify(quoting) == classify(error), text


def test_the_webhook_or_policy_is_named():
    assert api_errors.silent_webhook(ApiError(500, SILENT)) == "a.example.com"
    assert api_errors.denied_by(ApiError(400, DENIED + SILENT)) == "a.example.com"
    assert api_errors.denied_by(ApiError(422, POLICY)) == "p"


def test_a_missing_namespace_is_told_by_the_details():
    terminating = {"causes": [{"reason": "NamespaceTerminating"}]}
    for error in (ApiError(404, "", "", {"kind": "namespaces"}), ApiError(403, "", "", terminating)):
        assert api_errors.reason(error) == "NamespaceNotFound"


def test_only_an_unknown_field_keeps_a_manifest_from_being_written_whole():
    duplicate = '.spec.env: duplicate entries for key [name=": field not declared in schema"]'
    assert api_errors.is_unappliable(ApiError(500, UNTYPED + duplicate))
    assert not api_errors.is_unappliable(ApiError(500, UNTYPED + ".spec.x: field not declared in schema"))


def test_a_create_drops_its_precondition_only_if_that_is_what_the_server_blames():
    def blaming(field):
        return ApiError(422, "resourceVersion", "Invalid", {"causes": [{"field": field}]})

    assert api_errors.rejects_resource_version(ApiError(500, "resourceVersion should not be set on objects"))
    assert api_errors.rejects_resource_version(blaming("metadata.resourceVersion"))
    assert not api_errors.rejects_resource_version(blaming("spec.resourceVersion"))
    assert not api_errors.rejects_resource_version(ApiError(400, DENIED + 'no "resourceVersion"'))


def test_a_write_is_in_doubt_only_if_it_may_have_arrived():
    assert api_errors.is_in_doubt(ApiError(0, "no reply"))
    assert not api_errors.is_in_doubt(ApiError(0, "no reply", NOT_SENT))
    assert not api_errors.is_in_doubt(ApiError(500, SILENT))
