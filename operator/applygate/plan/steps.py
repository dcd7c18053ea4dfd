"""The types of a plan: the objects of one release, ready to send and in order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import orjson

from applygate.model import objects
from applygate.model.inventory import Entry, Order
from applygate.model.objects import Json, ObjectId

if TYPE_CHECKING:  # pydantic is slow to import, and `pack` does not need it
    from applygate.model import manifestset

OnImmutable = Literal["Fail", "Recreate", "RecreateOrphan"]

# These kinds hold data or other objects. They are neither deleted nor recreated without `prune: Always`.
DATA_KINDS = frozenset(
    {objects.NAMESPACE, objects.CRD, ("", "PersistentVolumeClaim"), ("", "PersistentVolume")}
)
WEBHOOK_KINDS = frozenset(
    ("admissionregistration.k8s.io", f"{verb}WebhookConfiguration") for verb in ("Mutating", "Validating")
)
# The kinds that run to completion.
RUN_KINDS = frozenset({objects.JOB, objects.POD})
_TIERS = {
    **dict.fromkeys(("Namespace", "CustomResourceDefinition"), 0),
    **dict.fromkeys(("ServiceAccount", "Role", "ClusterRole", "ConfigMap", "Secret"), 1),
    **dict.fromkeys(("ResourceQuota", "LimitRange", "PriorityClass", "StorageClass", "RuntimeClass"), 1),
    **dict.fromkeys(("RoleBinding", "ClusterRoleBinding", "Service", "PersistentVolumeClaim"), 2),
}


def is_built_in(group: str) -> bool:
    """Return whether an API group is named like one of Kubernetes' own."""
    return "." not in group or group.endswith(".k8s.io")


def tier(id_: ObjectId) -> int:
    """Return an object's rank among the objects that are due together.

    What Pods need goes before workloads.
    """
    return _TIERS.get(id_.kind, 3) if is_built_in(id_.group) else 4


@dataclass(frozen=True, slots=True)
class Step:
    """One object of a plan: what to send, when, and by which rules."""

    id: ObjectId
    api_version: str
    raw: bytes  # the object with our labels and annotations, as JSON
    content_hash: str  # the object is applied again when this differs from the inventory's hash
    order: Order
    needs: tuple[ObjectId, ...]  # the objects that must be healthy first, besides the earlier waves
    secret: bool  # the manifest came from a Secret source
    keep: bool  # the object is never deleted or recreated
    rerun: bool  # a Job or Pod that runs once for each release
    on_immutable: OnImmutable
    if_absent: bool  # the object is created, and never updated
    skip_health: bool
    check: "manifestset.HealthCheck | None"  # replaces the built-in health
    ignore: tuple[str, ...]  # the JSONPaths of `drift.ignore` for this object
    string_keys: tuple[str, ...]  # a Secret's keys that were written as stringData
    ttl: int | None = None  # a Job's ttlSecondsAfterFinished
    zero_replicas: bool = False  # the manifest has `replicas: 0`
    release_marks: tuple[str, ...] = ()  # this release's mark on a Job or gate: without the salt, and as sent
    autoscaled: bool = False  # an autoscaler of the same plan scales the object
    must_succeed: bool = False  # a hook Job or Pod, which must complete and not merely run
    restarts_on: tuple[ObjectId, ...] = ()  # the ConfigMaps and Secrets whose change rolls the Pods

    @property
    def body(self) -> Json:
        """A fresh copy of the object, which the caller may change."""
        return orjson.loads(self.raw)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Plan:
    """The steps of one release, in order."""

    steps: dict[ObjectId, Step]
    needed: frozenset[ObjectId]  # the objects that some step depends on
    warnings: tuple[str, ...]
    # The Namespaces and CRDs that the plan's objects live in. `*.GROUP` stands for a CRD of unknown name.
    homes: frozenset[ObjectId] = frozenset()
    # Objects in the sources that are not to be applied. If an earlier release applied one, it is orphaned.
    left_out: frozenset[ObjectId] = frozenset()
    # Tells which other objects of the inventory are left as they are, instead of being pruned.
    is_idle: Callable[[Entry], bool] = field(default=lambda entry: False, compare=False)
    # The ConfigMaps and Secrets that the plan's Pod templates require, each with one such workload.
    required: Mapping[ObjectId, ObjectId] = field(default_factory=dict)
    late_for_hooks: tuple[ObjectId, ...] = ()  # the objects whose own place is after a hook that needs them
    incomplete: str | None = None  # why the input seems to lack objects, in which case nothing is pruned
    stands_in: bool = False  # an earlier release's plan, whose applies do not clear the spec's errors

    def lives_in(self, id_: ObjectId) -> bool:
        """Return whether deleting this Namespace or CRD would delete objects of the plan."""
        any_of_its_group = id_._replace(name="*." + id_.name.partition(".")[2])
        return id_ in self.homes or any_of_its_group in self.homes


EMPTY = Plan({}, frozenset(), ())
