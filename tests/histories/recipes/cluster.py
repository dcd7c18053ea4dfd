"""Recipes for cluster-scoped kinds. None of these objects has an effect on any other."""

from tests.histories.choices import ABSENT
from tests.histories.recipes import settings


def storage_class(pick, place):
    zone = {"matchLabelExpressions": [{"key": "zone", "values": ["a"]}]}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "provisioner": pick("provisioner", "example.com/disk", "example.com/other", weight=0.2),
        "parameters": pick.map("parameters", {"a": "1"}, {"b": "2"}, weight=0.5),
        **pick.fields(
            reclaimPolicy=("Delete", "Retain"),
            volumeBindingMode=("Immediate", "WaitForFirstConsumer"),
            allowVolumeExpansion=(True, False),
            mountOptions=(["ro"], ["sync", "ro"], []),
            allowedTopologies=([zone], []),
        ),
    }


def priority_class(pick, place):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "value": pick("value", 0, 10, ABSENT),
        **pick.fields(
            preemptionPolicy=("PreemptLowerPriority", "Never"), description=("a", ""), globalDefault=(False,)
        ),
    }


def _webhooks(pick, place, **more):
    def hook(name):
        rule = {
            "apiGroups": [f"nothing.{place.group}"],
            "apiVersions": ["v1"],
            "resources": ["nothings"],
            "operations": ["CREATE"],
            "scope": pick.optional("scope", "*", "Namespaced"),
        }
        return {
            "name": f"{name}.example.com",
            "clientConfig": {"url": f"{place.url}/{name}"},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": pick("rules", [rule], [], ABSENT),
        }

    first = hook("a") | {
        "namespaceSelector": settings.selector(pick, "namespaceSelector"),
        **pick.fields(
            failurePolicy=("Fail", "Ignore"),
            matchPolicy=("Equivalent", "Exact"),
            timeoutSeconds=(10, 1),
            objectSelector=({}, {"matchLabels": {"a": "1"}}),
            matchConditions=([{"name": "never", "expression": "false"}], []),
            **more,
        ),
    }
    hooks = pick.items("webhooks", first, hook("b"), hook("c"), weight=2, required=True)
    return {"apiVersion": "admissionregistration.k8s.io/v1", "webhooks": hooks}


def validating_webhooks(pick, place):
    return _webhooks(pick, place)


def mutating_webhooks(pick, place):
    return _webhooks(pick, place, reinvocationPolicy=("Never", "IfNeeded"))


def definition(pick, place):
    """A CRD, of which no object is ever made."""
    word = f"Thing{place.number}"
    size = {"type": "integer", "default": pick("default", ABSENT, 1, 2)}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"size": size}}}
    first = {"name": "v1", "served": True, "storage": True, "schema": schema}
    first |= pick.fields(subresources=({"status": {}}, {}))
    second = {"name": "v2", "served": pick("served", True, False), "storage": False, "schema": schema}
    webhook = {"clientConfig": {"url": f"{place.url}/convert"}, "conversionReviewVersions": ["v1"]}
    spec = {
        "group": place.group,
        "scope": pick("scope", "Namespaced", "Cluster", weight=0.3),
        "names": {
            "plural": f"{word.lower()}s",
            "kind": pick("kind", word, f"Other{word}"),
            **pick.fields(
                singular=(word.lower(), f"one{word.lower()}"),
                listKind=(f"{word}List", f"{word}Collection"),
                shortNames=([f"t{place.number}"], []),
            ),
        },
        "versions": pick("versions", [first], [first, second], [second, first]),
        "conversion": pick.optional(
            "conversion", {"strategy": "None"}, {"strategy": "Webhook", "webhook": webhook}, weight=3
        ),
        "preserveUnknownFields": pick.optional("preserveUnknownFields", False, weight=0.3),
    }
    name = f"{word.lower()}s.{place.group}"
    return {"apiVersion": "apiextensions.k8s.io/v1", "metadata": {"name": name}, "spec": spec}
