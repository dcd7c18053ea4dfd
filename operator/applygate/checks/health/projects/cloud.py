"""Health rules for projects that create cloud resources, clusters and nodes."""

from applygate.checks.health.findings import HealthFinding, Subject, because, is_true
from applygate.checks.health.kind_rules import (
    Project,
    count,
    fails_on,
    field,
    flag,
    needs,
    needs_first,
    needs_if_present,
    only_if,
    repeats,
    unset,
    version,
    waits_on,
)

_CROSSPLANE = Project("Crossplane")
_CONNECTOR = Project("Config Connector")
_ACK = Project("ACK")
_CLUSTER_API = Project("Cluster API")
_KARPENTER = Project("Karpenter")
_PROVIDERS = "*.crossplane.io *.upbound.io"
_PACKAGES = "pkg.crossplane.io"
_CORE = "cluster.x-k8s.io"
_KARPENTER_GROUPS = "karpenter.sh karpenter.k8s.aws karpenter.azure.com"

# Ready describes the external resource, and stays True while a change to it is rejected.
_MANAGED = (needs_if_present("Synced"), needs("Ready"))
# Up to v1beta1, Cluster API sets these two fields only for an error that needs manual intervention.
_NOT_TERMINAL = (unset("failureMessage", "Failed"), unset("failureReason", "Failed"))
# Ready is the summary up to v1beta1, and Available from v1beta2 on.
_SETTLED = (
    needs_if_present("Ready Available TopologyReconciled"),
    waits_on("RollingOut ScalingUp ScalingDown Remediating"),
)


def _nothing_under_way(subject: Subject) -> HealthFinding | None:
    """Wait on a provider's conditions that Ready does not summarise, such as EKSControlPlaneUpdating."""
    for name, entry in subject.conditions.items():
        if name.endswith(("creating", "updating")) and is_true(entry):
            return because(entry)
        if entry.get("severity") == "Error" and not is_true(entry):
            return because(entry)
    return None


def _has_crossplane_spec(subject: Subject) -> bool:
    """Return whether this is a managed or composite resource in an API group of its author's choice."""
    marks = ("spec.forProvider", "spec.compositionRef", "spec.crossplane.compositionRef")
    return any(isinstance(subject.at(path), dict) for path in marks)


def _has_conditions(subject: Subject) -> bool:
    return bool(subject.conditions)


RULES = (
    _CROSSPLANE.no_status(
        _PROVIDERS,
        "ProviderConfig ClusterProviderConfig ProviderConfigUsage ClusterProviderConfigUsage StoreConfig",
    ),
    _CROSSPLANE.no_status(
        "apiextensions.crossplane.io pkg.crossplane.io",
        "Composition CompositionRevision EnvironmentConfig DeploymentRuntimeConfig ControllerConfig "
        "ImageConfig Lock",
    ),
    _CROSSPLANE.rule(
        "apiextensions.crossplane.io",
        "CompositeResourceDefinition",
        needs("Established"),
        only_if(lambda subject: bool(subject.at("spec.claimNames")), needs("Offered")),
    ),
    _CROSSPLANE.rule(
        _PACKAGES,
        "Provider Configuration Function",
        needs("Installed Healthy"),
        repeats("currentIdentifier", "package"),
    ),
    _CROSSPLANE.rule(
        _PACKAGES, "*Revision", needs_first("RevisionHealthy Healthy"), needs_if_present("RuntimeHealthy")
    ),
    _CROSSPLANE.rule("apiextensions.crossplane.io ops.crossplane.io protection.crossplane.io", "*"),
    _CROSSPLANE.rule(_PROVIDERS, "*", *_MANAGED),
    _CROSSPLANE.rule("*", "*", *_MANAGED, when=_has_crossplane_spec),
    _CONNECTOR.no_status("core.cnrm.cloud.google.com", "ServiceMapping"),
    _CONNECTOR.rule("core.cnrm.cloud.google.com *.core.cnrm.cloud.google.com", "*", flag("healthy")),
    # UpdateFailed is retried for ever.
    _CONNECTOR.rule("*.cnrm.cloud.google.com", "*", needs("Ready")),
    _ACK.rule(
        "*.services.k8s.aws",
        "*",
        fails_on("ACK.Terminal"),
        waits_on("ACK.Recoverable"),
        needs_first("ACK.ResourceSynced Ready"),
    ),
    _CLUSTER_API.no_status("cluster.x-k8s.io *.cluster.x-k8s.io", "*Template *Identity MachineDrainRule"),
    # Provisioned says only that the infrastructure is there.
    _CLUSTER_API.rule(
        _CORE,
        "Cluster",
        *_NOT_TERMINAL,
        *_SETTLED,
        field("phase", ["Provisioned"], ["Failed"]),
        only_if(_has_conditions, needs_first("Available Ready")),
        only_if(lambda subject: not _has_conditions(subject), flag("controlPlaneReady")),
    ),
    _CLUSTER_API.rule(_CORE, "Machine", *_NOT_TERMINAL, field("phase", ["Running"], ["Failed"]), *_SETTLED),
    # A failed Machine is replaced, so Failed is not final for its owner.
    _CLUSTER_API.rule(_CORE, "MachineDeployment MachinePool", field("phase", ["Running"]), *_SETTLED),
    _CLUSTER_API.rule(_CORE, "MachineSet", *_SETTLED, count("readyReplicas", "spec.replicas")),
    _CLUSTER_API.rule(
        _CORE,
        "MachineHealthCheck",
        needs_if_present("RemediationAllowed"),
        count("currentHealthy", "status.expectedMachines"),
    ),
    _CLUSTER_API.rule("addons.cluster.x-k8s.io", "ClusterResourceSet", needs("ResourcesApplied")),
    _CLUSTER_API.rule(
        "controlplane.cluster.x-k8s.io",
        "*ControlPlane",
        *_NOT_TERMINAL,
        *_SETTLED,
        _nothing_under_way,
        only_if(_has_conditions, needs_first("Ready Available")),
        only_if(lambda subject: not _has_conditions(subject), flag("ready")),
    ),
    # Before v1, these kinds had no Ready condition.
    _KARPENTER.no_status(
        _KARPENTER_GROUPS,
        "NodePool *NodeClass Provisioner AWSNodeTemplate",
        needs_if_present("Ready"),
        when=version("v1alpha1", "v1alpha2", "v1alpha5", "v1beta1"),
    ),
    _KARPENTER.rule(_KARPENTER_GROUPS, "NodePool NodeClaim *NodeClass", needs("Ready")),
)
