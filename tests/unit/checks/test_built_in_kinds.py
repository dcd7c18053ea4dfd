"""Health of the kinds of Kubernetes that are not workloads. The objects are model-labelled."""

import copy
import json

import pytest

from applygate.checks import health
from applygate.model.objects import dig
from tests.unit.checks import samples
from tests.unit.checks.known_kinds import kind, phases
from tests.unit.checks.statuses import conditions as c


def claim(capacity="2Gi", step=None, written=""):
    steps = {"allocatedResourceStatuses": {"storage": step}} if step else {}
    return {"phase": "Bound", "capacity": {"storage": capacity}} | steps | c(written)


def changing(target):
    return claim() | {
        "modifyVolumeStatus": {"targetVolumeAttributesClassName": target, "status": "Infeasible"}
    }


def stored(written):
    return {"autoscaling.alpha.kubernetes.io/conditions": json.dumps(c(written)["conditions"])}


AUTOSCALER = "autoscaling/v1/HorizontalPodAutoscaler"
# fmt: off
CASES = [case for cases in (
    kind("/v1/PersistentVolumeClaim",
         [claim(), claim("2048Mi"), claim("3G"), claim("3e9"), claim("1Gi", "NodeResizePending"),
          claim("1Gi", written="FileSystemResizePending"), changing("abandoned")],
         [claim("2G"), claim("1Gi", written="Resizing"), claim("1Gi", "ControllerResizeInfeasible"),
          claim("1Gi", written="FileSystemResizePending NodeResizeError"), changing("fast"),
          claim("1Gi", "NodeResizeFailed", "FileSystemResizePending"), claim("1500000000500m")],
         spec={"resources": {"requests": {"storage": "2Gi"}}, "volumeAttributesClassName": "fast"}),
    phases("/v1/PersistentVolume", ["Available", "Bound", "Released"], [], "Failed"),
    kind("storage.k8s.io/VolumeAttachment", {"attached": True}, [None, {"attachError": {"message": "no"}}]),
    kind(AUTOSCALER, [None, c("AbleToScale ScalingActive=False")], c("AbleToScale=False/FailedGetScale")),
    kind(AUTOSCALER, {"currentReplicas": 1}, annotations=stored("AbleToScale ScalingLimited")),
    kind(AUTOSCALER, waits={"currentReplicas": 0}, annotations=stored("AbleToScale=False")),
    kind("policy/PodDisruptionBudget",
         c("DisruptionAllowed=False/InsufficientPods") | {"observedGeneration": 2},
         c("DisruptionAllowed=False/SyncFailed") | {"observedGeneration": 2}),
    kind("certificates.k8s.io/CertificateSigningRequest", c("Approved") | {"certificate": "YQ=="},
         [None, c("Approved")], [c("Denied"), c("Approved Failed")]),
    kind("certificates.k8s.io/PodCertificateRequest", c("Issued"), [None], c("Denied")),
    kind("storagemigration.k8s.io/StorageVersionMigration", c("Running=False Succeeded"),
         [None, c("Running")], c("Running=False Failed")),
    kind("flowcontrol.apiserver.k8s.io/FlowSchema", c("Dangling=False"), c("Dangling")),
    kind("resource.k8s.io/ResourceClaim", [None, {"allocation": {"devices": {}}}],
         {"devices": [c("Ready=False")]}),
    kind("networking.k8s.io/ServiceCIDR", c("Ready"), c("Ready=False")),
) for case in cases]
# fmt: on
for case in CASES:
    case.body["apiVersion"] = case.body["apiVersion"].removeprefix("/")


@pytest.mark.parametrize(("body", "state"), CASES, ids=lambda each: dig(each, "kind") or each)
def test_case(body, state):
    found = health.assess(body, 0)
    assert (found.state, bool(found.message)) == (state, state != "Current")


@pytest.mark.parametrize("odd", [None, True, -1, "a\nb", "{", [[]], [{}], {"a": {}}], ids=str)
def test_any_value_in_any_place_gives_a_one_line_answer(odd):
    for body in copy.deepcopy([case.body for case in CASES]):
        for *path, key in list(samples.places(body))[1:]:
            holder = dig(body, *path)
            kept, holder[key] = holder[key], odd
            assert health.assess(body, 0).message.isprintable()
            holder[key] = kept
