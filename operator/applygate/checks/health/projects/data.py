"""Health rules for databases, message brokers and storage."""

from applygate.checks import status
from applygate.checks.health.findings import HealthFinding, Subject, is_true, text, waiting
from applygate.checks.health.kind_rules import (
    Project,
    count,
    equals,
    field,
    flag,
    needs,
    needs_first,
    needs_if_present,
    only_if,
    passes_if,
    repeats,
    unset,
    waits_on,
)
from applygate.model.objects import dig

_CNPG = Project("CloudNativePG")
_ZALANDO = Project("Zalando Postgres")
_STRIMZI = Project("Strimzi")
_RABBITMQ = Project("RabbitMQ")
_ECK = Project("ECK")
_ROOK = Project("Rook")
_SNAPSHOTS = Project("Volume snapshots")
_POSTGRESQL = "postgresql.cnpg.io"
_KAFKA = "kafka.strimzi.io"
_CEPH = "ceph.rook.io"
_SNAPSHOT_GROUPS = "snapshot.storage.k8s.io groupsnapshot.storage.k8s.io"
# The wording changed between releases.
_UNRECOVERABLE = (
    "Cluster is unrecoverable and needs manual intervention",
    "Cluster is in an unrecoverable state, needs manual intervention",
)
_STRIMZI_READY = (waits_on("NotReady ReconciliationPaused"), needs("Ready"))


def _hibernated(subject: Subject) -> bool:
    asked = dig(subject.body, "metadata", "annotations", "cnpg.io/hibernation") != "off"
    return asked and is_true(subject.conditions.get("cnpg.io/hibernation"))


def _unmanaged(subject: Subject) -> bool:
    """Return whether a topic is left alone on purpose. Strimzi then writes Unmanaged in place of Ready."""
    asked = text(dig(subject.body, "metadata", "annotations", "strimzi.io/managed")).casefold() == "false"
    return asked and is_true(subject.conditions.get("unmanaged"))


def _no_failed_task(subject: Subject) -> HealthFinding | None:
    """Wait while a connector or one of its tasks has failed, which older releases leave out of Ready."""
    connector = subject.at("status.connectorStatus.connector")
    for each in (connector, *status.entries(subject.body, "status", "connectorStatus", "tasks")):
        if dig(each, "state") == "FAILED":
            cause = text(dig(each, "trace")).partition("\n")[0]
            return waiting("the connector has failed" if each is connector else "a task has failed", cause)
    return None


def _search_nodes(subject: Subject) -> HealthFinding | None:
    """Wait for every node of an Elasticsearch cluster, and for its shards to be in place."""
    wanted = sum(status.count(each, "count") for each in status.entries(subject.body, "spec", "nodeSets"))
    have = status.count(subject.body, "status", "availableNodes")
    if have < wanted:
        return waiting(f"{have} of {wanted} nodes available")
    # A single node has nowhere to put a replica, so yellow is the best that it can reach.
    return field("health", ["green", "yellow"] if wanted == 1 else ["green"])(subject)


RULES = (
    _CNPG.rule(
        _POSTGRESQL,
        "Cluster",
        passes_if(_hibernated, "hibernated"),
        field("phase", ["Cluster in healthy state"], _UNRECOVERABLE),
        needs_if_present("Ready"),
        count("readyInstances", "spec.instances"),
        repeats("image", "imageName"),
    ),
    _CNPG.rule(_POSTGRESQL, "Backup", field("phase", ["completed"], ["failed"])),
    _CNPG.rule(_POSTGRESQL, "Database DatabaseRole Publication Subscription", flag("applied")),
    _CNPG.rule(
        _POSTGRESQL,
        "Pooler",
        field("phase", ["active", "paused"], optional=True),
        count("instances", "spec.instances", default=1),
        despite="phase",
    ),
    _CNPG.no_status(_POSTGRESQL, "ScheduledBackup ImageCatalog ClusterImageCatalog", unset("error")),
    # The operator's periodic sync retries after CreateFailed, UpdateFailed and SyncFailed.
    _ZALANDO.rule(
        "acid.zalan.do",
        "postgresql",
        passes_if(equals("status", "Running")),
        field("PostgresClusterStatus", ["Running"], ["Invalid"]),
    ),
    _ZALANDO.no_status("acid.zalan.do", "OperatorConfiguration PostgresTeam"),
    _STRIMZI.rule(
        _KAFKA,
        "Kafka KafkaUser KafkaConnect KafkaBridge KafkaMirrorMaker KafkaMirrorMaker2",
        *_STRIMZI_READY,
    ),
    _STRIMZI.rule(_KAFKA, "KafkaTopic", passes_if(_unmanaged, "not managed, as it asks"), *_STRIMZI_READY),
    _STRIMZI.rule(_KAFKA, "KafkaConnector", *_STRIMZI_READY, _no_failed_task),
    # A rebalance goes no further than ProposalReady until a person approves it.
    _STRIMZI.rule(
        _KAFKA,
        "KafkaRebalance",
        waits_on("NotReady ReconciliationPaused PendingProposal Rebalancing Stopped"),
        needs_first("Ready ProposalReady"),
    ),
    # A node pool has no Ready condition: the Kafka that it belongs to reports for it.
    _STRIMZI.no_status(_KAFKA, "KafkaNodePool", waits_on("NotReady")),
    _RABBITMQ.rule(
        "rabbitmq.com",
        "RabbitmqCluster",
        needs_if_present("ReconcileSuccess"),
        needs("AllReplicasReady ClusterAvailable"),
    ),
    _RABBITMQ.rule("rabbitmq.com", "*", needs("Ready")),
    _ECK.rule(
        "elasticsearch.k8s.elastic.co",
        "Elasticsearch",
        field("phase", ["Ready"], ["Invalid"]),
        _search_nodes,
        repeats("version", "version"),
        despite="health",
    ),
    _ECK.rule(
        "*.k8s.elastic.co",
        "Kibana ApmServer EnterpriseSearch ElasticMapsServer Beat Agent",
        field("health", ["green"]),
        count("availableNodes", "spec.count"),
        repeats("version", "version"),
    ),
    _ECK.rule(
        "*.k8s.elastic.co", "Logstash", repeats("version", "version"), count("availableNodes", "spec.count")
    ),
    # Rook leaves Progressing=True in place, and in old releases writes a state and no phase.
    _ROOK.rule(
        _CEPH,
        "CephCluster",
        field("phase", ["Ready", "Connected"], optional=True),
        only_if(equals("status.phase", None, ""), field("state", ["Created", "Connected"])),
        field("ceph.health", ["HEALTH_OK"], optional=True),
        despite="Progressing Connecting",
    ),
    _ROOK.rule(
        _CEPH,
        "CephBlockPool CephFilesystem CephObjectStore CephObjectStoreUser CephNFS CephClient "
        "CephFilesystemSubVolumeGroup CephBlockPoolRadosNamespace",
        field("phase", ["Ready", "Connected"]),
        despite="Progressing",
    ),
    _ROOK.rule("objectbucket.io", "ObjectBucketClaim", field("phase", ["Bound"])),
    # The controller retries after an error, and clears it on success.
    _SNAPSHOTS.rule(_SNAPSHOT_GROUPS, "*Snapshot *SnapshotContent", flag("readyToUse")),
    _SNAPSHOTS.no_status(_SNAPSHOT_GROUPS, "*SnapshotClass"),
)
