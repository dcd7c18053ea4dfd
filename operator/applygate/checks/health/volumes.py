"""Health rules for Kubernetes' kinds of storage: claims, volumes and attachments."""

import re
from decimal import Decimal

from applygate.checks import status, words
from applygate.checks.health.findings import CURRENT, NO_VERDICT, HealthFinding, because, text, waiting
from applygate.model.objects import Json, dig

_SIZE = re.compile(r"(\d{1,30}(?:\.\d{1,9})?(?:[eE]\d{1,2})?)(?:([kKMGTPE])(i?)|(m))?")
_RESIZE_ERRORS = ("ControllerResizeError", "NodeResizeError", "ModifyVolumeError")


def claim(body: Json) -> HealthFinding:
    """Wait until a claim is bound, and its volume has the size and the attributes that it asks for."""
    phase = dig(body, "status", "phase")
    if phase == "Lost":
        return HealthFinding("Failed", "the claim is Lost: its volume is gone")
    if phase != "Bound":
        return waiting("the claim is Pending: if nothing needs it bound, use `applygate.dev/health: Skip`")
    # A refusal is not Failed: its status names no generation, so it would fail the release that corrects it.
    for name in _RESIZE_ERRORS:
        if error := status.condition(body, name, "True"):
            return because(error)
    change = dig(body, "status", "modifyVolumeStatus")
    asked_class = dig(body, "spec", "volumeAttributesClassName")
    if asked_class and asked_class == dig(change, "targetVolumeAttributesClassName"):
        return waiting("the change of its VolumeAttributesClass is not done", text(dig(change, "status")))
    return _growth(body)


def _growth(body: Json) -> HealthFinding:
    step = text(dig(body, "status", "allocatedResourceStatuses", "storage"))
    if step.endswith(("Infeasible", "Failed")):
        return waiting("the volume cannot grow", step)
    # The rest is done when a Pod mounts the volume, and that Pod may be in a later wave.
    if step == "NodeResizePending" or status.condition(body, "FileSystemResizePending", "True"):
        return CURRENT
    capacity = dig(body, "status", "capacity", "storage")
    have = _bytes(capacity)
    asked = _bytes(dig(body, "spec", "resources", "requests", "storage"))
    if have is not None and asked is not None and have < asked:
        return waiting(f"the volume has {capacity}, and has not grown to the requested size yet")
    return CURRENT


def _bytes(quantity: object) -> Decimal | None:
    """Read a size such as 1500Mi, or return None if the value is not one."""
    match = _SIZE.fullmatch(str(quantity))
    if not match:
        return None
    number, prefix, binary, milli = match.groups()
    power = -1 if milli else "KMGTPE".index(prefix.upper()) + 1 if prefix else 0
    return Decimal(number) * Decimal(1024 if binary else 1000) ** power


def volume(body: Json) -> HealthFinding:
    """Judge a PersistentVolume. A Pending or Released one may be what its claim is waiting for."""
    phase = dig(body, "status", "phase")
    if phase == "Failed":
        return HealthFinding("Failed", words.join("it could not be reclaimed", words.cause(body["status"])))
    return CURRENT if phase in ("Available", "Bound") else NO_VERDICT


def attachment(body: Json) -> HealthFinding:
    """Wait until a volume is attached. The attacher retries after an error."""
    if dig(body, "status", "attached") is True:
        return CURRENT
    return waiting("not attached yet", text(dig(body, "status", "attachError", "message")))
