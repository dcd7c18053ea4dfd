"""A plan: the objects of one release, each ready to send, in the order that they are due."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import orjson

from applygate.model import objects
from applygate.model.inventory import Entry, Order
from applygate.model.objects import Json, ObjectId

if TYPE_CHECKING:  # pydantic is slow to import, and `pack` has no use for it
    from applygate.model import manifestset

OnImmutable = Literal["Fail", "Recreate", "RecreateOrphan"]

# They hold data, or everything of their kind: neither deleted nor recreated unless marked `prune: Always`.
DATA_KINDS = frozenset(
    {objects.NAMESPACE, objects.CRD, ("", "PersistentVolumeClaim"), ("", "PersistentVolume")}
)
WEBHOOK_KINDS = frozenset(
    ("admissionregistration.k8s.io", f"{verb}WebhookConfiguration") for verb in ("Mutating", "Validating")
)
# The kinds that run to an end.
RUN_KINDS = frozenset({objects.JOB, objects.POD})
_TIERS = {
    **dict.fromkeys(("Namespace", "CustomResourceDefinition"), 0),
    **dict.fromkeys(("ServiceAccount", "Role", "ClusterRole", "ConfigMap", "Secret"), 1),
    **dict.fromkeys(("ResourceQuota", "LimitRange", "PriorityClass", "StorageClass", "RuntimeClass"), 1),
    **dict.fromkeys(("RoleBinding", "ClusterRoleBinding", "Service", "PersistentVolumeClaim"), 2),
}


def is_built_in(group: str) -> bool:
    """Whether an API group is named like one of Kubernetes' own."""
    return "." not in group or group.endswith(".k8s.io")


def tier(id_: ObjectId) -> int:
    """An object's rank among those that are due together: what Pods read goes before what starts Pods."""
    return _TIERS.get(id_.kind, 3) if is_built_in(id_.group) else 4


@dataclass(frozen=True, slots=True)
class Step:
    """One object of a plan: what to send, when, and by which rules."""

    id: ObjectId
    api_version: str
    raw: bytes  # the object with our marks, as JSON
    content_hash: str  # when it differs from the inventory's, the object is applied again
    order: Order
    needs: tuple[ObjectId, ...]  # what must be healthy first, besides the earlier waves
    secret: bool  # it came from a Secret source
    keep: bool  # it is never deleted or recreated
    rerun: bool  # a Job or Pod that runs once for each release
    on_immutable: OnImmutable
    if_absent: bool  # it is created, and never updated
    skip_health: bool
    check: "manifestset.HealthCheck | None"  # in place of built-in health
    ignore: tuple[str, ...]  # the JSONPaths of `drift.ignore` that apply to it
    string_keys: tuple[str, ...]  # a Secret's keys that were written as stringData
    ttl: int | None = None  # a Job's ttlSecondsAfterFinished
    zero_replicas: bool = False  # the manifest has `replicas: 0`
    release_marks: tuple[str, ...] = ()  # this release's mark on a Job or gate: unsalted, and as it is sent
    autoscaled: bool = False  # an autoscaler of the same plan targets it
    must_succeed: bool = False  # a hook Job or Pod, which is not done while it merely runs
    restarts_on: tuple[ObjectId, ...] = ()  # the ConfigMaps and Secrets whose change rolls its Pods

    @property
    def body(self) -> Json:
        """A fresh copy of the object, which the caller may change."""
        return orjson.loads(self.raw)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Plan:
    """The steps of one release, by their objects and in their order."""

    steps: dict[ObjectId, Step]
    needed: frozenset[ObjectId]  # what some step needs
    warnings: tuple[str, ...]
    # The Namespaces and CRDs that its objects live in. `*.GROUP` stands for a CRD whose name is not known.
    homes: frozenset[ObjectId] = frozenset()
    # In the sources, but not to be applied. One that an earlier release did apply is orphaned, never deleted.
    left_out: frozenset[ObjectId] = frozenset()
    # Tells which of the inventory's other objects are to stay in it as they are, instead of being pruned.
    is_idle: Callable[[Entry], bool] = field(default=lambda entry: False, compare=False)
    # The ConfigMaps and Secrets that Pod templates of the plan require, each with one such workload.
    required: Mapping[ObjectId, ObjectId] = field(default_factory=dict)
    incomplete: str | None = None  # why the input seems to lack objects, so that nothing may be pruned
    stands_in: bool = False  # it is an earlier release's, so applying it fixes no failure of the spec's

    def lives_in(self, id_: ObjectId) -> bool:
        """Whether deleting this Namespace or CRD would take objects of the plan along."""
        any_of_its_group = id_._replace(name="*." + id_.name.partition(".")[2])
        return id_ in self.homes or any_of_its_group in self.homes


EMPTY = Plan({}, frozenset(), ())
