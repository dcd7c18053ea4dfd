"""Create a ValidatingAdmissionPolicy, and wait until the API server enforces it."""

from applygate.sandbox import api
from tests.support import manifests as m
from tests.support.waiting import until

_API = "admissionregistration.k8s.io/v1"


def refuses(space, body):
    """Return the server's message if it rejects a dry-run apply of the object, or else None."""
    try:
        space.api.request(
            "PATCH", f"{space.path(body)}?fieldManager=t&force=true&dryRun=All", body, api.APPLY_PATCH
        )
    except api.StatusError as refusal:
        return refusal.message
    return None


def policy(space, expression, message, operations=("CREATE", "UPDATE"), resources=("configmaps",)):
    """Enforce a policy in the test's namespace, and return its binding, whose deletion lifts the policy.

    A ConfigMap named `canary` is always rejected, which shows when the policy is in force.
    """
    rules = [
        {
            "apiGroups": ["*"],
            "apiVersions": ["*"],
            "resources": list(resources),
            "operations": list(operations),
        },
        {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "resources": ["configmaps"],
            "operations": ["CREATE"],
            "resourceNames": ["canary"],
        },
    ]
    match = {
        "resourceRules": rules,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
    }
    validations = [
        {"expression": f"request.name != 'canary' && ({expression})", "messageExpression": message}
    ]
    space.apply(
        m.obj(
            _API,
            "ValidatingAdmissionPolicy",
            space.name,
            spec={"matchConstraints": match, "validations": validations},
        )
    )
    binding = space.apply(
        m.obj(
            _API,
            "ValidatingAdmissionPolicyBinding",
            space.name,
            spec={"policyName": space.name, "validationActions": ["Deny"]},
        )
    )
    until(lambda: refuses(space, m.config_map("canary")))
    return binding
