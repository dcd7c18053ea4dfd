"""Health rules for projects that manage certificates, secrets, policy and identity."""

from applygate.checks.health.findings import HealthFinding, Subject, because
from applygate.checks.health.kind_rules import (
    Project,
    fails_on,
    fails_on_reason,
    field,
    flag,
    needs,
    needs_if_present,
    only_if,
    unset,
    waits_on,
)

_CERT_MANAGER = Project("cert-manager")
_EXTERNAL = Project("External Secrets")
_SEALED = Project("Sealed Secrets")
_KYVERNO = Project("Kyverno")
_KEYCLOAK = Project("Keycloak")


def _last_is_ready(subject: Subject) -> HealthFinding | None:
    """Read the conditions of older releases, which append NotReady or PartiallyReady and keep Ready."""
    name = next(reversed(subject.conditions), None)
    return because(subject.conditions[name]) if name in ("notready", "partiallyready") else None


RULES = (
    # A renewal sets Issuing while Ready stays True. The current certificate is still valid, so do not wait.
    _CERT_MANAGER.rule("cert-manager.io", "Certificate Issuer ClusterIssuer", needs("Ready")),
    _CERT_MANAGER.rule(
        "cert-manager.io",
        "CertificateRequest",
        fails_on("Denied InvalidRequest"),
        fails_on_reason("Ready", "Failed Denied"),
        needs("Ready"),
    ),
    _CERT_MANAGER.rule(
        "acme.cert-manager.io",
        "Order Challenge",
        field("state", ["valid"], ["invalid", "expired", "errored"]),
    ),
    _CERT_MANAGER.rule("trust.cert-manager.io", "Bundle", needs("Synced")),
    _EXTERNAL.rule(
        "external-secrets.io", "ExternalSecret SecretStore ClusterSecretStore PushSecret", needs("Ready")
    ),
    _EXTERNAL.rule(
        "external-secrets.io",
        "ClusterExternalSecret ClusterPushSecret",
        unset("failedNamespaces"),
        _last_is_ready,
        needs("Ready"),
        despite="NotReady",
    ),
    _EXTERNAL.no_status("generators.external-secrets.io", "*"),
    _SEALED.rule("bitnami.com", "SealedSecret", needs("Synced")),
    # In old releases a policy has a flag, and no condition.
    _KYVERNO.rule(
        "kyverno.io",
        "Policy ClusterPolicy",
        only_if(lambda subject: "ready" not in subject.conditions, flag("ready")),
        needs_if_present("Ready"),
    ),
    _KYVERNO.no_status("kyverno.io policies.kyverno.io", "PolicyException *CleanupPolicy *DeletingPolicy"),
    _KYVERNO.rule("policies.kyverno.io", "*Policy", flag("conditionStatus.ready")),
    _KEYCLOAK.rule("k8s.keycloak.org", "Keycloak", waits_on("HasErrors RollingUpdate"), needs("Ready")),
    _KEYCLOAK.rule("k8s.keycloak.org", "KeycloakRealmImport", waits_on("HasErrors"), needs("Done")),
    # The operator for Keycloak on WildFly stays in the phase "reconciling", and reports by a `ready` flag.
    _KEYCLOAK.rule("keycloak.org", "Keycloak KeycloakRealm KeycloakClient", flag("ready"), despite="phase"),
)
