"""The server's errors are classified by what the server says, never by the manifest that it quotes."""

import json

import pytest

from applygate.actions import refusals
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
        refusals.reason,
        refusals.rbac_denial,
        refusals.is_about_content,
        refusals.is_over_quota,
        refusals.is_conflict,
        refusals.is_in_doubt,
        refusals.may_be_failed_merge,
        refusals.rejects_resource_version,
        refusals.silent_webhook,
        refusals.denied_by,
    )
    return [each(error) for each in questions]


@pytest.mark.parametrize(("code", "message", "reason", "about_content"), ERRORS)
def test_each_error_has_its_reason_whatever_it_quotes(code, message, reason, about_content):
    error = ApiError(code, message)
    assert (refusals.reason(error), refusals.is_about_content(error)) == (reason, about_content)
    for text in QUOTED:
        quoting = ApiError(code, f"{message}\nInvalid value: {json.dumps(text)}")
        assert classify(quoting) == classify(error), text


def test_the_webhook_or_policy_is_named():
    assert refusals.silent_webhook(ApiError(500, SILENT)) == "a.example.com"
    assert refusals.denied_by(ApiError(400, DENIED + SILENT)) == "a.example.com"
    assert refusals.denied_by(ApiError(422, POLICY)) == "p"


def test_a_missing_namespace_is_told_by_the_details():
    terminating = {"causes": [{"reason": "NamespaceTerminating"}]}
    for error in (ApiError(404, "", "", {"kind": "namespaces"}), ApiError(403, "", "", terminating)):
        assert refusals.reason(error) == "NamespaceNotFound"


def test_only_an_unknown_field_keeps_a_manifest_from_being_written_whole():
    duplicate = '.spec.env: duplicate entries for key [name=": field not declared in schema"]'
    assert refusals.is_unappliable(ApiError(500, UNTYPED + duplicate))
    assert not refusals.is_unappliable(ApiError(500, UNTYPED + ".spec.x: field not declared in schema"))


def test_a_create_drops_its_precondition_only_if_that_is_what_the_server_blames():
    def blaming(field):
        return ApiError(422, "resourceVersion", "Invalid", {"causes": [{"field": field}]})

    assert refusals.rejects_resource_version(ApiError(500, "resourceVersion should not be set on objects"))
    assert refusals.rejects_resource_version(blaming("metadata.resourceVersion"))
    assert not refusals.rejects_resource_version(blaming("spec.resourceVersion"))
    assert not refusals.rejects_resource_version(ApiError(400, DENIED + "resourceVersion"))


def test_a_write_is_in_doubt_only_if_it_may_have_arrived():
    assert refusals.is_in_doubt(ApiError(0, "no reply"))
    assert not refusals.is_in_doubt(ApiError(0, "no reply", NOT_SENT))
    assert not refusals.is_in_doubt(ApiError(500, SILENT))
