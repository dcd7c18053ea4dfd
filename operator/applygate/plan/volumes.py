"""Finds the objects of a plan that start Pods which use a PersistentVolumeClaim."""

from collections.abc import Collection, Iterable, Iterator

from applygate.model import objects
from applygate.model.inventory import Wave
from applygate.model.objects import Json, ObjectId, dig, dig_list
from applygate.plan import steps

CLAIM = ("", "PersistentVolumeClaim")
# A CronJob does not count, as it may start no Pod for weeks.
_USERS = {
    *steps.RUN_KINDS,
    ("", "ReplicationController"),
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
}


def first_uses(planned: Iterable[steps.Step], claims: Collection[ObjectId]) -> dict[ObjectId, Wave]:
    """Return the wave of the first step that uses each of these claims. Unused claims are left out."""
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
        for template in dig_list(body, "spec", "volumeClaimTemplates"):
            stem = f"{dig(template, 'metadata', 'name')}-{step.id.name}"
            used += (id_ for n, id_ in numbered.get((step.id.namespace, stem), ()) if n in _ordinals(body))
        for claim in used:
            if claim in claims:
                wave = step.order.phase_and_wave
                found[claim] = min(wave, found.get(claim, wave))
    return found


def _starts_pods(body: Json) -> bool:
    counts = (dig(body, "spec", field) for field in ("replicas", "parallelism"))
    return 0 not in counts and dig(body, "spec", "suspend") is not True


def _mounted(id_: ObjectId, body: Json) -> Iterator[str]:
    pod = body if id_.group_kind == objects.POD else dig(body, "spec", "template")
    for volume in dig_list(pod, "spec", "volumes"):
        if isinstance(name := dig(volume, "persistentVolumeClaim", "claimName"), str):
            yield name


def _ordinals(body: Json) -> range:
    start = dig(body, "spec", "ordinals", "start")
    replicas = dig(body, "spec", "replicas")
    start = start if isinstance(start, int) else 0
    return range(start, start + (replicas if isinstance(replicas, int) else 1))
