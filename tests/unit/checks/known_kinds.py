"""Sample objects for each health rule of a known project, with the state that each must get."""

from typing import Any, NamedTuple

from tests.unit.checks.statuses import conditions as c
from tests.unit.checks.statuses import resource


class Case(NamedTuple):
    body: dict[str, Any]
    state: str


def kind(name, current=(), waits=(), fails=(), spec=None, **metadata):
    """Cases of one kind. Each argument is a status, or a list of them."""
    for state, given in (("Current", current), ("InProgress", waits), ("Failed", fails)):
        for status in given if isinstance(given, list | tuple) else [given]:
            yield Case(resource(name, status, spec, **metadata), state)


def ready(name, **rest):
    return kind(name, c("Ready"), [c("Ready=False"), {"id": "a"}], **rest)


def phases(name, current, waits, fails=(), field="phase", spec=None):
    lists = ([each] if isinstance(each, str) else each for each in (current, waits, fails))
    return kind(name, *([{field: word} for word in words] for words in lists), spec=spec)


def static(*names):
    return [Case(resource(name), "Current") for name in names]


def parent(name, written, **ref):
    return {"parentRef": {"name": name, **ref}} | c(written)


def listener(written):
    return c("Accepted Programmed") | {"listeners": [{"name": "web"} | c(written)]}


def spark(state, *executors):
    return {"applicationState": {"state": state}, "executorState": dict(zip("abc", executors, strict=False))}


def application(health="Healthy", sync="Synced", **rest):
    return {"health": {"status": health}, "sync": {"status": sync}, **rest}


def search(nodes, health="green", phase="Ready"):
    return {"availableNodes": nodes, "health": health, "phase": phase}


def monitor(pods, updated):
    return c("Available Reconciled") | {
        "replicas": pods,
        "availableReplicas": pods,
        "updatedReplicas": updated,
    }


def collector(counted):
    return c("Ready") | {"scale": {"statusReplicas": counted}}


ARGO, GATEWAY, CNPG = "argoproj.io", "gateway.networking.k8s.io", "postgresql.cnpg.io"
OLM, CAPI, GRAFANA = "operators.coreos.com", "cluster.x-k8s.io", "grafana.integreatly.org"
OLD_ROLLOUT = {"updatedReplicas": 1, "availableReplicas": 1, "currentPodHash": "b", "stableRS": "b"}
POSTGRES = {"phase": "Cluster in healthy state", "readyInstances": 3}
INSTALLED = {"state": "AtLatestKnown", "installedCSV": "a.v1"}
TO_APPROVE = {"state": "UpgradePending"} | c("InstallPlanPending=True/RequiresApproval")
PROVISIONED, RUNNING = {"phase": "Provisioned"}, {"phase": "Running"}

# fmt: off
CASES = [case for cases in (
    kind(f"{ARGO}/Rollout", [{"phase": "Healthy"}, OLD_ROLLOUT],
         [{"phase": "Paused"}, {"phase": "Degraded"} | c("InvalidSpec"), OLD_ROLLOUT | {"stableRS": "a"},
          OLD_ROLLOUT | {"availableReplicas": 0}, {"phase": "Healthy", "observedGeneration": "1"}],
         {"phase": "Degraded"} | c("Progressing=False/RolloutAborted")),
    kind(f"{ARGO}/Rollout", {"phase": "Healthy", "workloadObservedGeneration": "4"},
         {"phase": "Healthy", "workloadObservedGeneration": "3"},
         annotations={"rollout.argoproj.io/workload-generation": "4"}),
    kind(f"{ARGO}/Rollout", {"phase": "Healthy", "replicas": 4, "updatedReplicas": 2, "readyReplicas": 2}
         | c("Available Healthy=False Progressing=True/ReplicaSetUpdated"), spec={"replicas": 2}),
    phases(f"{ARGO}/Experiment", "Successful", "Running", ["Error", "Inconclusive"]),
    phases(f"{ARGO}/Workflow", "Succeeded", "Running", "Failed"),
    kind(f"{ARGO}/CronWorkflow", [None, {"phase": "Stopped"}], c("SpecError")),
    kind(f"{ARGO}/Application",
         [application(), application(conditions=[{"type": "OrphanedResourceWarning"}])],
         [application("Degraded"), application(sync="OutOfSync"), application(operationState=RUNNING),
          application(conditions=[{"type": "ComparisonError"}])]),
    kind(f"{ARGO}/ApplicationSet", c("ResourcesUpToDate"), c("ResourcesUpToDate RolloutProgressing")),
    kind(f"{ARGO}/Sensor", c("Deployed TriggersProvided"), c("Deployed TriggersProvided=False")),
    static(f"{ARGO}/AnalysisTemplate", f"{ARGO}/WorkflowTemplate", f"{ARGO}/AppProject"),

    kind("source.toolkit.fluxcd.io/HelmRepository", [None, {"observedGeneration": -1}],
         [c("Ready=False"), c("Ready@1")], spec={"type": "oci"}),
    kind("source.toolkit.fluxcd.io/HelmRepository", c("Ready"), {"observedGeneration": -1}, c("Stalled")),
    kind("image.toolkit.fluxcd.io/ImagePolicy", c("Ready"), c("Ready Reconciling")),
    ready("notification.toolkit.fluxcd.io/v1beta2/Alert"),
    static("notification.toolkit.fluxcd.io/v1beta3/Alert", "flagger.app/MetricTemplate"),
    phases("flagger.app/Canary", ["Initialized", "Succeeded"], ["Progressing", "Failed"]),
    kind(f"{OLM}/Subscription", [INSTALLED | c("InstallPlanMissing"), INSTALLED | TO_APPROVE],
         [TO_APPROVE, INSTALLED | c("ResolutionFailed")], INSTALLED | c("InstallPlanFailed")),
    phases(f"{OLM}/ClusterServiceVersion", "Succeeded", "Failed"),
    phases(f"{OLM}/InstallPlan", "Complete", "RequiresApproval", "Failed"),
    kind(f"{OLM}/CatalogSource", {"connectionState": {"lastObservedState": "READY"}},
         {"connectionState": {"lastObservedState": "CONNECTING"}}),
    static(f"{OLM}/OperatorGroup"),
    kind("olm.operatorframework.io/ClusterExtension", c("Installed Progressing=True/Succeeded"),
         c("Installed Progressing=True/Retrying"), c("Installed Progressing=False/Blocked")),
    kind("olm.operatorframework.io/ClusterCatalog", c("Serving"), c("Serving=False")),

    kind(f"{GATEWAY}/GatewayClass", c("Accepted"), c("Accepted=Unknown/Pending")),
    kind(f"{GATEWAY}/Gateway", [listener("Accepted Conflicted=False"), c("Scheduled Ready")],
         [c("Accepted"), c("Accepted@2 Programmed@1"), listener("ResolvedRefs=False"),
          listener("Conflicted"), listener("Programmed@1")]),
    kind(f"{GATEWAY}/HTTPRoute",
         [{"parents": [parent("a", "Accepted@2"), parent("b", "Accepted", namespace="shop")]},
          {"parents": [parent("a", "Accepted"), parent("b", "Accepted"), parent("old", "Accepted=False@1")]}],
         [{"parents": [parent("a", "Accepted")]},
          *({"parents": [parent("a", "Accepted"), parent("b", written)]}
            for written in ("Accepted@1", "Accepted ResolvedRefs=False", "Accepted PartiallyInvalid", ""))],
         spec={"parentRefs": [{"name": "a"}, {"name": "b"}]}),
    kind(f"{GATEWAY}/BackendTLSPolicy", {"ancestors": [c("Accepted")]}, {"ancestors": [c("Accepted=False")]}),
    static(f"{GATEWAY}/ReferenceGrant"),
    phases("install.istio.io/IstioOperator", "HEALTHY", "ERROR", field="status"),
    kind("networking.istio.io/VirtualService", [None, {"validationMessages": [{"level": "WARNING"}]}],
         {"validationMessages": [{"level": "ERROR"}]}),

    kind("cert-manager.io/Certificate", c("Ready Issuing"), [c("Issuing"), c("Ready@1")]),
    kind("cert-manager.io/CertificateRequest", c("Approved Ready"), c("Ready=False/Pending"),
         [c("Denied"), c("Ready=False/Failed")]),
    phases("acme.cert-manager.io/Order", "valid", "ready", "invalid", field="state"),
    kind("trust.cert-manager.io/Bundle", c("Synced"), c("Synced=False")),
    ready("external-secrets.io/ExternalSecret"),
    kind("external-secrets.io/ClusterExternalSecret", c("NotReady Ready"),
         [c("Ready PartiallyReady"), c("Ready") | {"failedNamespaces": [{"namespace": "a"}]}]),
    kind("generators.external-secrets.io/Password", [None], c("Ready=False")),
    kind("bitnami.com/SealedSecret", c("Synced"), c("Synced=False")),
    kind("kyverno.io/ClusterPolicy", [c("Ready"), {"ready": True}], [c("Ready=False"), {"ready": False}]),
    static("kyverno.io/PolicyException"),
    kind("policies.kyverno.io/ValidatingPolicy", {"conditionStatus": {"ready": True}}, {"generated": False}),
    kind("k8s.keycloak.org/Keycloak", c("Ready HasErrors=False"), [c("Ready RollingUpdate"), c("HasErrors")]),
    kind("k8s.keycloak.org/KeycloakRealmImport", c("Done Started=False"), c("Done=False Started")),
    kind("keycloak.org/KeycloakRealm", {"phase": "reconciling", "ready": True}, {"ready": False}),

    kind(f"{CNPG}/Cluster", [POSTGRES, {"phase": "x"} | c("Ready=False cnpg.io/hibernation")],
         [POSTGRES | {"readyInstances": 2}, POSTGRES | {"phase": "Failing over"}],
         {"phase": "Cluster is unrecoverable and needs manual intervention"}, spec={"instances": 3}),
    kind(f"{CNPG}/Cluster", POSTGRES | {"image": "a:2"}, POSTGRES | {"image": "a:1"},
         spec={"imageName": "a:2"}),
    phases(f"{CNPG}/Backup", "completed", "running", "failed"),
    kind(f"{CNPG}/Database", {"applied": True}, {"applied": False}),
    kind(f"{CNPG}/Pooler", {"instances": 1}, [{"instances": 0}, {"instances": 1, "phase": "inactive"}]),
    kind(f"{CNPG}/ScheduledBackup", [None], {"error": "no such cluster"}),
    phases("acid.zalan.do/postgresql", "Running", "CreateFailed", "Invalid", field="PostgresClusterStatus"),
    kind("acid.zalan.do/postgresql", "Running", "Creating"),
    static("acid.zalan.do/OperatorConfiguration"),
    kind("kafka.strimzi.io/Kafka", c("Warning Ready"), [c("NotReady"), c("Warning")]),
    kind("kafka.strimzi.io/KafkaTopic", c("Ready"), c("Unmanaged")),
    kind("kafka.strimzi.io/KafkaTopic", c("Unmanaged"), c("Ready=False"),
         annotations={"strimzi.io/managed": "false"}),
    kind("kafka.strimzi.io/KafkaConnector", c("Ready"),
         c("Ready") | {"connectorStatus": {"tasks": [{"state": "FAILED"}]}}),
    kind("kafka.strimzi.io/KafkaRebalance", [c("Ready"), c("ProposalReady")], c("Rebalancing")),
    kind("kafka.strimzi.io/KafkaNodePool", [None, {"replicas": 3}], c("NotReady")),
    kind("rabbitmq.com/RabbitmqCluster", c("AllReplicasReady ClusterAvailable NoWarnings=False"),
         [c("AllReplicasReady=False ClusterAvailable"),
          c("AllReplicasReady ClusterAvailable ReconcileSuccess=False")]),
    ready("rabbitmq.com/Queue"),
    kind("elasticsearch.k8s.elastic.co/Elasticsearch", search(3),
         [search(2), search(3, "yellow"), search(3, phase="MigratingData")], search(3, phase="Invalid"),
         spec={"nodeSets": [{"count": 1}, {"count": 2}]}),
    kind("elasticsearch.k8s.elastic.co/Elasticsearch", search(1, "yellow"), search(1, "red"),
         spec={"nodeSets": [{"count": 1}]}),
    kind("kibana.k8s.elastic.co/Kibana", {"health": "green", "version": "9.1.0"},
         {"health": "green", "version": "9.0.0"}, spec={"version": "9.1.0"}),
    phases("kibana.k8s.elastic.co/Kibana", "green", "red", field="health"),
    kind("logstash.k8s.elastic.co/Logstash", {"availableNodes": 1}, {"version": "8"}, spec={"count": 1}),
    kind("ceph.rook.io/CephCluster", [{"phase": "Ready"} | c("Progressing"), {"state": "Created"}],
         [{"phase": "Ready", "ceph": {"health": "HEALTH_WARN"}}, {"state": "Creating"}]),
    phases("ceph.rook.io/CephBlockPool", "Ready", "Failure"),
    phases("objectbucket.io/ObjectBucketClaim", "Bound", "Pending"),
    kind("snapshot.storage.k8s.io/VolumeSnapshot", {"readyToUse": True}, {"error": {"message": "full"}}),
    static("snapshot.storage.k8s.io/VolumeSnapshotClass"),

    kind("monitoring.coreos.com/Prometheus", c("Available Reconciled"),
         [c("Available=Degraded Reconciled"), c("Available Reconciled=False"), c("Available@1")]),
    kind("monitoring.coreos.com/Prometheus", monitor(4, 4), [monitor(4, 2), monitor(4, 0)],
         spec={"replicas": 2, "shards": 2}),
    kind("monitoring.coreos.com/Alertmanager", monitor(2, 2), monitor(2, 1), spec={"paused": True}),
    kind("monitoring.coreos.com/ThanosRuler", monitor(2, 0), spec={"updateStrategy": {"type": "OnDelete"}}),
    kind("monitoring.coreos.com/ServiceMonitor", [None], {"bindings": [c("Accepted=False")]}),
    kind(f"{GRAFANA}/Grafana", {"stage": "complete", "stageStatus": "success"},
         {"stage": "deployment", "stageStatus": "in progress"}),
    kind(f"{GRAFANA}/GrafanaNotificationPolicyRoute", [None], c("InvalidSpec")),
    kind(f"{GRAFANA}/GrafanaDashboard", [c("DashboardSynchronized"), {"hash": "a"}],
         [c("DashboardSynchronized=False"), c("DashboardSynchronized InvalidSpec"), {"uid": "a"},
          {"hash": "a", "NoMatchingInstances": True}, {"hash": "a", "lastMessage": "refused"}]),
    phases("integreatly.org/Grafana", "reconciling", "failing"),
    static("integreatly.org/GrafanaDashboard", "opentelemetry.io/Instrumentation"),
    kind("opentelemetry.io/OpenTelemetryCollector", collector("2/2"), [collector("1/2"), collector("0/0")]),
    kind("opentelemetry.io/OpenTelemetryCollector", {"version": "1"}, spec={"mode": "sidecar"}),

    kind("aws.upbound.io/ProviderConfig", [None, {"users": 2}], c("Ready=False")),
    static("apiextensions.crossplane.io/Composition", "core.cnrm.cloud.google.com/ServiceMapping"),
    kind("apiextensions.crossplane.io/CompositeResourceDefinition", c("Established Offered"),
         c("Established"), spec={"claimNames": {"kind": "Shop"}}),
    kind("pkg.crossplane.io/Provider", c("Installed Healthy"), c("Installed")),
    kind("pkg.crossplane.io/Function", c("Installed Healthy") | {"currentIdentifier": "a:2"},
         c("Installed Healthy") | {"currentIdentifier": "a:1"}, spec={"package": "a:2"}),
    kind("pkg.crossplane.io/ProviderRevision", [c("Healthy"), c("RevisionHealthy")],
         c("RevisionHealthy RuntimeHealthy=False")),
    kind("ops.crossplane.io/Operation", c("Succeeded"), c("Succeeded=Unknown")),
    kind("s3.aws.upbound.io/Bucket", c("Ready Synced"), [c("Synced"), c("Ready Synced=False")]),
    kind("example.com/Shop", c("Ready Synced"), [c("Synced"), c("Ready Synced@1")], spec={"forProvider": {}}),
    kind("core.cnrm.cloud.google.com/ConfigConnector", {"healthy": True}, {"healthy": False}),
    ready("sql.cnrm.cloud.google.com/SQLInstance"),
    kind("rds.services.k8s.aws/DBInstance", c("ACK.ResourceSynced ACK.Terminal=False"),
         [c("ACK.ResourceSynced ACK.Recoverable"), {"arn": "a"}], c("ACK.Terminal")),
    static(f"infrastructure.{CAPI}/AWSMachineTemplate"),
    kind(f"{CAPI}/Cluster",
         [PROVISIONED | c("Ready"), PROVISIONED | c("Available"), PROVISIONED | {"controlPlaneReady": True}],
         [PROVISIONED, PROVISIONED | c("Ready=False"), PROVISIONED | c("Available RollingOut")],
         {"failureMessage": "no such region"}),
    phases(f"{CAPI}/Machine", "Running", "Provisioned", "Failed"),
    kind(f"{CAPI}/MachineDeployment", RUNNING,
         [{"phase": "Failed"}, RUNNING | {"readyReplicas": 2, "updatedReplicas": 1}], spec={"replicas": 2}),
    kind(f"{CAPI}/MachineSet", {"readyReplicas": 2}, {"replicas": 2}, spec={"replicas": 2}),
    kind(f"{CAPI}/MachineHealthCheck", {"expectedMachines": 2, "currentHealthy": 2}, {"expectedMachines": 2}),
    kind(f"addons.{CAPI}/ClusterResourceSet", c("ResourcesApplied"), c("ResourcesApplied=False")),
    kind(f"controlplane.{CAPI}/AWSManagedControlPlane", [c("Ready"), c("Available"), {"ready": True}],
         [c("Ready EKSControlPlaneUpdating"), {"ready": False}], {"failureReason": "CreateError"}),
    kind("karpenter.sh/v1beta1/NodePool", [None], c("Ready=False")),
    kind("karpenter.sh/NodeClaim", c("Ready Drifted"), c("Launched")),

    kind("eventing.knative.dev/EventType", [None], c("Ready=False")),
    ready("eventing.knative.dev/Broker"),
    kind("serving.knative.dev/Revision", c("Ready Active=False"), c("Ready=Unknown")),
    kind("keda.sh/ScaledObject", c("Ready Active=False Paused"), [c("Ready=Unknown"), c("Ready Fallback")]),
    static("keda.sh/TriggerAuthentication", "instancetype.kubevirt.io/VirtualMachinePreference"),
    kind("sparkoperator.k8s.io/SparkApplication", [spark("COMPLETED"), spark("RUNNING", "RUNNING")],
         [spark("SUBMISSION_FAILED"), spark("RUNNING", "PENDING")], spark("FAILED")),
    kind("sparkoperator.k8s.io/SparkApplication", waits=spark("RUNNING", "RUNNING"),
         spec={"restartPolicy": {"type": "Never"}}),
    phases("sparkoperator.k8s.io/ScheduledSparkApplication", "Scheduled", "New", "FailedValidation",
           field="scheduleState"),
    kind("kubevirt.io/VirtualMachine", c("Ready"), {"printableStatus": "Stopped"}, spec={"running": True}),
    kind("kubevirt.io/VirtualMachine", {"printableStatus": "Stopped"} | c("Ready=False"),
         {"printableStatus": "Stopping"}, spec={"runStrategy": "Halted"}),
    kind("kubevirt.io/VirtualMachineInstance",
         [RUNNING | c("Ready"), {"phase": "Succeeded"} | c("Ready=False")], RUNNING, {"phase": "Failed"}),
    phases("kubevirt.io/VirtualMachineInstanceMigration", "Succeeded", "Running", "Failed"),
    kind("cdi.kubevirt.io/CDI", {"phase": "Deployed"}, {"phase": "Deployed"} | c("Available Degraded")),
    phases("cdi.kubevirt.io/DataVolume", "Succeeded", ["UploadReady", "WaitForFirstConsumer"], "Failed"),
) for case in cases]
# fmt: on
