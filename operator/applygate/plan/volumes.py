"""Which objects of a plan start Pods that use a PersistentVolumeClaim. Pure."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from applygate.model import objects
from applygate.model.inventory import Wave
from applygate.model.objects import Json, ObjectId, dig
from applygate.plan import steps

CLAIM = ("", "PersistentVolumeClaim")
# Not a CronJob, which may start no Pod for weeks.
_USERS = {
    *steps.RUN_KINDS,
    ("", "ReplicationController"),
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
}


def first_uses(planned: Iterable[steps.Step], claims: Collection[ObjectId]) -> dict[ObjectId, Wave]:
    """For each of these claims that has a user among the steps, the wave of the first one."""
    # A StatefulSet's claims are named TEMPLATE-NAME-ORDINAL.
    numbered: dict[tuple[str, str], list[tuple[int, ObjectId]]] = {}
    for claim in claims:
        stem, _, ordinal = claim.name.rpartition("-")
        if ordinal.isdecimal():
            numbered.setdefault((claim.namespace, stem), []).append((int(ordinal), claim))

    found: dict[ObjectId, Wave] = {}
    for step in planned:
        if step.id.group_kind not in _USERS or not _starts_pods(body := step.body):
            continue
        used = [ObjectId(*CLAIM, step.id.namespace, name) for name in _mounted(step.id, body)]
        for template in _items(dig(body, "spec", "volumeClaimTemplates")):
            stem = f"{dig(template, 'metadata', 'name')}-{step.id.name}"
            used += (id_ for n, id_ in numbered.get((step.id.namespace, stem), ()) if n in _ordinals(body))
        for claim in used:
            if claim in claims:
                found[claim] = min(step.order[:2], found.get(claim, step.order[:2]))
    return found


def _starts_pods(body: Json) -> bool:
    counts = (dig(body, "spec", field) for field in ("replicas", "parallelism"))
    return 0 not in counts and dig(body, "spec", "suspend") is not True


def _mounted(id_: ObjectId, body: Json) -> Iterator[str]:
    pod = body if id_.group_kind == objects.POD else dig(body, "spec", "template")
    for volume in _items(dig(pod, "spec", "volumes")):
        if isinstance(name := dig(volume, "persistentVolumeClaim", "claimName"), str):
            yield name


def _ordinals(body: Json) -> range:
    start = dig(body, "spec", "ordinals", "start")
    replicas = dig(body, "spec", "replicas")
    start = start if isinstance(start, int) else 0
    return range(start, start + (replicas if isinstance(replicas, int) else 1))


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
