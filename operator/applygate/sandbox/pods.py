"""The status that a kubelet would report for a Pod that does what it is told.

The word comes from the annotation, else from the tag of the first image, else from the restart policy.
"""

from applygate.model import objects
from applygate.model.objects import Json

ANNOTATION = "sandbox.applygate.dev/run"
WORDS = ("ready", "running", "succeed", "fail", "crash", "unpullable", "pending")

_PHASES = {"succeed": "Succeeded", "fail": "Failed", "unpullable": "Pending"}


def behaviour(pod: Json) -> str:
    """Return the one of WORDS that says what this Pod is to do."""
    tag = pod["spec"]["containers"][0].get("image", "").partition("@")[0].partition(":")[2].split(":")[-1]
    for word in (objects.annotations(pod).get(ANNOTATION), tag):
        if word in WORDS:
            return word
    return "ready" if pod["spec"].get("restartPolicy") == "Always" else "succeed"


def status(pod: Json, word: str, now: str) -> Json:
    """Build the status of a Pod that does what `word` says.

    Pods get no IP: nothing listens there, and Endpoints may not hold a loopback address.
    """
    spec = pod["spec"]
    names = " ".join(container["name"] for container in spec["containers"])
    if word == "ready":
        ready = {"status": "True"}
    elif word in ("succeed", "fail"):
        ready = {"status": "False", "reason": "PodCompleted" if word == "succeed" else "PodFailed"}
    else:
        message = f"containers with unready status: [{names}]"
        ready = {"status": "False", "reason": "ContainersNotReady", "message": message}
    conditions = [
        {"type": "Initialized", "status": "True"},
        {"type": "Ready", **ready},
        {"type": "ContainersReady", **ready},
        {"type": "PodScheduled", "status": "True"},
    ]
    return {
        "phase": _PHASES.get(word, "Running"),
        "startTime": objects.dig(pod, "status", "startTime") or now,
        "conditions": [condition | {"lastTransitionTime": now} for condition in conditions],
        "containerStatuses": [_container(pod, container, word, now) for container in spec["containers"]],
        "initContainerStatuses": [
            _container(pod, container, _init_word(container, word), now)
            for container in spec.get("initContainers", ())
        ],
    }


def shown(pod: Json) -> str:
    """Return the one of WORDS that the Pod's status stands for now."""
    phase = objects.dig(pod, "status", "phase")
    if phase in ("Succeeded", "Failed"):
        return "succeed" if phase == "Succeeded" else "fail"
    first = objects.dig(pod, "status", "containerStatuses", 0)
    if not first:
        return "pending"
    if reason := objects.dig(first, "state", "waiting", "reason"):
        return "crash" if reason == "CrashLoopBackOff" else "unpullable"
    return "ready" if first.get("ready") else "running"


def _init_word(container: Json, word: str) -> str:
    """Return what an init container does: it succeeds, or as a sidecar, is ready until the Pod ends."""
    sidecar = container.get("restartPolicy") == "Always"
    return "ready" if sidecar and word not in ("succeed", "fail") else "succeed"


def _container(pod: Json, container: Json, word: str, now: str) -> Json:
    name = container["name"]
    image = container.get("image", "")
    ended = {"startedAt": now, "finishedAt": now}
    failed = {"terminated": {"exitCode": 1, "reason": "Error", "message": "told to fail", **ended}}
    back_off = f"back-off 40s restarting failed container={name} pod={pod['metadata']['name']}"
    states = {
        "succeed": {"terminated": {"exitCode": 0, "reason": "Completed", **ended}},
        "fail": failed,
        "crash": {"waiting": {"reason": "CrashLoopBackOff", "message": back_off}},
        "unpullable": {
            "waiting": {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
        },
    }
    return {
        "name": name,
        "image": image,
        "imageID": "",
        "ready": word == "ready",
        "started": word in ("ready", "running"),
        "restartCount": 3 if word == "crash" else 0,
        "state": states.get(word, {"running": {"startedAt": now}}),
        "lastState": failed if word == "crash" else {},
    }
