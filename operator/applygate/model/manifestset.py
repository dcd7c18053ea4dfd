"""The ManifestSet resource. Docstrings become `kubectl explain`."""

from typing import Annotated, Any, Literal

from pydantic import Field, WithJsonSchema

from applygate.model import base, names
from applygate.model.base import Duration, Expression, Model, Name, Namespace, Revision, Timestamp

# A spec near etcd's 1.5 MiB would leave no room to report its own failure.
INLINE_BYTES = 768 * 1024

MaxPrune = Annotated[
    Annotated[int, Field(ge=0)] | Annotated[str, Field(pattern=names.SHARE_OR_NUMBER)],
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": names.SHARE_OR_NUMBER, "minimum": 0}),
]


class Target(Model):
    """Selects objects of the set, as in kustomize. Every field that is given must match."""

    group: str | None = None
    """The API group, as a regular expression."""
    version: str | None = None
    """The API version, as a regular expression."""
    kind: str | None = None
    """The kind, as a regular expression. A health check also takes kubectl's names, such as `deploy`."""
    name: str | None = None
    """The name, as a regular expression."""
    namespace: str | None = None
    """The namespace, as a regular expression."""
    label_selector: str | None = None
    """A label selector, such as `app=web,tier!=cache`."""
    annotation_selector: str | None = None
    """A selector on annotations, written like a label selector."""


class Source(Model):
    """A ConfigMap or a Secret that holds manifests."""

    kind: Literal["ConfigMap", "Secret"]
    """Where the text is kept. Text from a Secret never appears in status, Events or logs."""
    name: Name
    """The name of the ConfigMap or Secret, in the set's namespace."""
    key: str | None = Field(None, max_length=253)
    """The key to read. Default: every key, in name order."""
    digest: str | None = Field(None, pattern="^sha256:[0-9a-f]{64}$")
    """The SHA-256 of the stored bytes. While they differ, the set waits as SourceNotReady."""


class Patch(Model):
    """A change that is made to the manifests before they are applied."""

    target: Target | None = None
    """The objects to patch. A strategic merge patch without one names its own object."""
    patch: str
    """A strategic merge patch or a JSON 6902 patch, as YAML or JSON."""


class Dependency(Model):
    """A set or a gate that must be Ready before this set applies anything."""

    kind: Literal["ManifestSet", "WaitGate"]
    """The kind of the resource to wait for."""
    name: Name
    """The name of the resource."""
    namespace: Namespace | None = None
    """The namespace of the resource. Default: the set's own. Another namespace needs serviceAccountName."""
    same_revision: bool = False
    """Also wait until the resource is Ready for this set's `revision`. Default: false."""


class HealthCheck(Model):
    """A check that replaces the built-in health of some objects."""

    target: Target
    """The objects whose built-in health this replaces. The first check that matches wins."""
    for_: Expression = Field("healthy", alias="for")
    """What makes the object healthy, written as in a WaitGate. Default: healthy."""
    fail_when: Expression | None = None
    """What makes the object Failed."""


class Ignore(Model):
    """Fields of some objects whose changes do not count as drift."""

    target: Target | None = None
    """The objects that the paths apply to. Default: all."""
    paths: list[Annotated[str, Field(max_length=1024)]] = Field(min_length=1, max_length=64)
    """JSONPaths, such as `.spec.replicas`."""


class Drift(Model):
    """How a set treats changes that others make to its objects."""

    mode: Literal["Repair", "Report", "Ignore"] = "Repair"
    """Repair applies the object again, Report only sets the Drifted condition, Ignore does neither."""
    additions: Literal["Report", "Remove", "Ignore"] | None = None
    """What to do about fields and list entries that a person added with kubectl. Report, the default, shows
    them in the Drifted condition. Remove also removes them, if the mode is Repair."""
    ignore: list[Ignore] = Field([], max_length=64)
    """Fields that are set when the object is created, then left to others."""


class Spec(Model):
    """The objects that a set applies, and how it applies them."""

    manifests: list[dict[str, Any]] = Field([])
    """Inline objects. Client-side `kubectl apply` strips their nulls; text keeps them."""
    manifests_yaml: str | None = Field(None, max_length=INLINE_BYTES)
    """YAML or JSON text, read as kubectl reads a file. For more than 768 KiB, use `applygate pack`."""
    manifests_from: list[Source] = Field([], max_length=512)
    """ConfigMaps and Secrets that hold such text, plain or gzipped. A change to one is applied at once."""
    patches: list[Patch] = Field([], max_length=512)
    """Patches, as in kustomize, applied in order."""
    target_namespace: Namespace | None = None
    """The namespace of namespaced objects that name none. Default: the set's own."""
    service_account_name: Name | None = None
    """The service account of this namespace that the set acts as.

    Without one, the set acts as the user applygate:default, and only on namespaced objects in its own
    namespace.
    """
    revision: Revision | None = None
    """Free text that names the release. A new revision reruns the Jobs marked applygate.dev/rerun."""
    depends_on: list[Dependency] = Field([], max_length=64)
    """Nothing is applied until these are Ready for their current generation."""
    health_checks: list[HealthCheck] = Field([], max_length=64)
    """Checks that replace the built-in health of matching objects."""
    drift: Drift = Drift()
    """What to do when live objects are changed by others."""
    timeout: Duration = "10m"
    """How long each wave may take, from when it began or the set last stopped being Ready."""
    prune: bool = True
    """Delete the objects that leave the spec. When false, they are orphaned instead."""
    max_prune: MaxPrune | None = None
    """How much one release may delete: a share of the last good release's objects, such as 50% (the
    default), or a number. Three objects are always allowed. A release that would delete more is refused."""
    deletion_policy: Literal["Delete", "Orphan"] = "Delete"
    """What happens to the objects when the set is deleted."""
    allow_empty: bool = False
    """Accept a render with no objects, which prunes everything."""
    adopt: bool = False
    """Take over objects that kubectl, Helm, Flux, Argo CD or anyone else has made. Their fields that the
    manifest lacks are removed."""
    preflight: bool = False
    """Dry-run every change first, and change nothing if any is refused."""
    suspend: bool = False
    """Keep observing, but write no object."""
    keep_releases: int = Field(5, ge=0, le=100)
    """How many good releases are stored for a rollback. The default is 5, and 0 stores none."""
    on_failure: Literal["Stay", "Rollback"] | None = None
    """What becomes of a release that fails. With Stay, the default, it stays as it is. With Rollback, the
    set goes back to the last release that succeeded, and goes on reporting the failure."""
    helm_hooks: list[Literal["delete", "test"]] | None = Field(None, max_length=8)
    """The Helm hooks to run besides those of installs and upgrades. With test, a release is Ready only once
    its tests have passed. With delete, pre-delete and post-delete hooks run when the set is deleted.
    Default: [delete]."""


class Summary(Model):
    """Counts of a set's objects, by state."""

    total: int
    """Objects in the spec."""
    applied: int
    """Objects that are applied as the spec has them."""
    failed: int
    """Objects whose last apply failed."""
    skipped: int
    """Objects that wait for a failed one."""
    healthy: int
    """Objects whose health is Current."""
    omitted: int
    """Objects that did not fit in `objects`. The inventory has them all."""
    drifted: int | None = None
    """Objects that differ from the spec, if any."""
    pruning: int | None = None
    """Objects that have left the spec and are not gone yet, if any."""
    unjudged: int | None = None
    """Healthy objects whose health no rule could judge, if any."""


class ImmutableField(Model):
    """An immutable field whose live value is not the desired one."""

    path: str
    r"""The field. A dot in a key is written `\.`."""
    live: str | None = None
    """The live value, as JSON text. Absent if the live object lacks the field."""
    desired: str | None = None
    """The desired value, as JSON text. Absent if the manifest lacks the field."""


class Apply(Model):
    """The result of the last attempt to apply an object."""

    state: Literal["Pending", "Applied", "Failed", "Skipped"]
    """How the last attempt ended."""
    reason: str | None = None
    """Invalid, Immutable, AdmissionDenied, OwnedByOther, WouldLoseData, Forbidden, UnknownKind,
    NamespaceNotFound, Unavailable or DependencyFailed."""
    since: Timestamp | None = None
    """When the apply first failed for this reason."""
    message: str | None = None
    """The API server's error message. A long message loses its middle."""
    retry_error: str | None = None
    """Why the last retry did not get an answer from the API server. The earlier error still stands."""
    fields: list[ImmutableField] | None = None
    """The immutable fields that are in the way."""


class Health(Model):
    """The result of observing a live object."""

    state: Literal["Current", "InProgress", "Failed", "Terminating", "NotFound", "Unknown"]
    """The health of the live object."""
    message: str | None = None
    """The cause, as the object's status or Events give it."""


class Object(Model):
    """One object of the set: the result of its last apply, and its health."""

    api_version: str
    """The object's API version."""
    kind: str
    """The object's kind."""
    namespace: str | None = None
    """The object's namespace, if it has one."""
    name: str
    """The object's name."""
    apply: Apply
    """Written by an apply attempt, and by nothing else."""
    health: Health | None = None
    """Written by observation, and by nothing else. Absent while there is nothing to observe."""
    prune: str | None = None
    """Present once the object has left the spec: what its deletion waits for."""


class Changes(Model):
    """What a release did to objects. Each line is an object, with the images of its changed containers."""

    created: list[str] | None = None
    """The objects that it created."""
    changed: list[str] | None = None
    """The objects that it updated, or deleted and created again."""
    pruned: list[str] | None = None
    """The objects that it deleted."""
    omitted: int | None = None
    """How many more there are. At most 30 are listed: Secrets and CRDs first, then deletions and images."""


class Release(Model):
    """One version of the set: a revision, and the objects that were rendered for it."""

    number: int
    """Counts the releases of this set, from 1."""
    revision: str | None = None
    """The release's `spec.revision`."""
    digest: str | None = None
    """A hash of the revision and the rendered objects. Absent if they never rendered."""
    time: Timestamp
    """When the release began."""
    outcome: Literal["Progressing", "Succeeded", "Failed", "Superseded"]
    """How the release ended."""
    event: Literal["Install", "Upgrade"] | None = None
    """Which of Helm's hooks the release runs. Absent if it has no hooks, or if applygate 0.1.0 began it."""
    rules_version: int | None = None
    """The version of applygate's rules that the release began under. Absent if 0.2.0 or earlier began it."""
    has_delete_hooks: bool | None = None
    """True if the release has hooks to run when the set is deleted."""
    message: str | None = None
    """Why the release failed."""
    change_cause: str | None = None
    """The value of the set's annotation kubernetes.io/change-cause that came with this release."""
    content_digest: str | None = None
    """A hash of the rendered objects alone."""
    changes: Changes | None = None
    """What the release created, changed and pruned. Absent if applygate 0.2.0 or earlier began it."""
    sha256: str | None = None
    """The hash of the release's archive, while the release is stored for a rollback."""
    wrote: bool | None = None
    """True if the release has written to objects, and has neither succeeded nor been rolled back since."""
    rolled_back_to: int | None = None
    """The release that this release was rolled back to, unless this release has succeeded since."""
    rolled_back_by: str | None = None
    """Who asked for that rollback, as the request states it, or onFailure."""
    rollback_cause: str | None = None
    """The --change-cause of that rollback."""


class Rollback(Model):
    """How the rollback to `rolledBackTo` is doing."""

    automatic: bool | None = None
    """True if onFailure started the rollback."""
    cause: str | None = None
    """Why the spec's own release was not Ready when the rollback began."""
    spec_hash: str
    """A hash of the spec when the rollback began."""
    content_digest: str | None = None
    """A hash of the spec's objects when the rollback began. Other objects end the rollback."""
    effects: str | None = None
    """The Secrets that the rollback changes back, and the CRDs that it leaves as they are."""
    state: Literal["Progressing", "Succeeded", "Failed"]
    """Succeeded while the earlier release is applied and healthy, and Failed while that release is stalled.
    """
    reason: str
    """The reason that Ready would have, if the earlier release were the spec's."""
    message: str
    """The message that goes with the reason."""
    succeeded_at: Timestamp | None = None
    """When the rollback first succeeded."""


class Deletion(Model):
    """How far a set with delete hooks has come in being deleted."""

    stage: Literal["PreDelete", "Objects", "PostDelete", "Cleanup"]
    """PreDelete and PostDelete run hooks, Objects removes the objects, and Cleanup removes what is left."""
    since: Timestamp
    """When that stage began."""


class Packed(Model):
    """What the operator remembers in order to delete the sources that `applygate pack` wrote for earlier
    releases.
    """

    marks: list[str] | None = None
    """The values of applygate.dev/packed-for that belong to this spec or to an earlier spec."""
    untidy_since: Timestamp | None = None
    """When the spec changed. Absent once the sources of earlier releases have been deleted."""


class ObservedSource(Model):
    """The version of a ConfigMap or Secret that the operator has read."""

    kind: Literal["ConfigMap", "Secret"]
    """The kind of the source."""
    name: str
    """The name of the source."""
    resource_version: str | None = None
    """The resourceVersion that was read. Absent if the source did not exist."""


class Status(base.Status):
    """A set's conditions, its objects and its last releases."""

    observed_uid: str | None = Field(None, alias="observedUID")
    """The UID of the set that this status describes.

    Another UID means that the set was restored from a backup.
    """
    orphaning: bool | None = None
    """While the set is being deleted: whether its objects are orphaned although deletionPolicy is Delete,
    as they are after `--cascade=orphan`."""
    revision: str | None = None
    """The last revision that became Ready."""
    observed_sources: list[ObservedSource] | None = None
    """The versions that this status describes, of the sources in manifestsFrom that have no digest."""
    shared_revision_with: list[str] | None = None
    """The dependencies that had the set's revision at its last success. A new generation with another
    revision than theirs gives them 30 s to follow."""
    wave: str | None = None
    """The wave that the set is waiting for: a number, or one such as pre/N for Helm's hooks."""
    installed: bool | None = None
    """True once a release has succeeded, or if the set found its objects there. Upgrade hooks then run in
    place of install hooks."""
    deletion: Deletion | None = None
    """The stage of the deletion of a set that has delete hooks."""
    packed: Packed | None = None
    """What is needed to delete the old sources that `applygate pack` wrote."""
    summary: Summary | None = None
    """Counts of objects."""
    objects: list[Object] | None = None
    """Detail for people: failures first, then the unhealthy. At most 100 objects and 128 KiB."""
    inventory: list[str] | None = None
    """Every object, one line each. `applygate status` prints it as a table."""
    unsearched: str | None = None
    """Why the search for the objects of a lost inventory is incomplete. The search is retried."""
    history: list[Release] | None = None
    """The last releases, newest first: five, or as many as keepReleases, and each release that is stored."""
    last_handled_change_cause: str | None = None
    """The last value of the annotation kubernetes.io/change-cause that a release has taken."""
    rolled_back_to: int | None = None
    """The number of the release in `history` that runs in place of the spec's."""
    rollback: Rollback | None = None
    """How that rollback is doing."""
    last_handled_rollback: str | None = None
    """The last value of the annotation applygate.dev/rollback-to that was acted on."""
    rollback_error: str | None = None
    """Why that request was refused, if it was."""
