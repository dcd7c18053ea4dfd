"""Promise 4: an update ends where a fresh create would, and what others set stays."""

import base64
import itertools

import pytest

from tests.cli.support import mset
from tests.cli.test_diff import changed, diff, headings
from tests.support import admission
from tests.support import manifests as m
from tests.support.faulty import kill_at, revive
from tests.support.promises import is_true
from tests.support.space import RBAC, detail
from tests.support.waiting import until
from tests.support.webhook import Webhook

SKIP = {"applygate.dev/health": "Skip"}


def web(container=None, pod=None, kind="Deployment", **spec):
    body = m.deployment("web", replicas=0, kind=kind, spec=spec, notes=SKIP)
    body["spec"]["template"]["spec"] |= pod or {}
    body["spec"]["template"]["spec"]["containers"][0] |= container or {}
    return body


def service(**spec):
    return m.obj("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]} | spec)


def policy(**spec):
    return m.obj("networking.k8s.io/v1", "NetworkPolicy", "fence", spec={"podSelector": {}} | spec)


def pod_of(body):
    return body["spec"]["template"]["spec"]


def our_entries(live):
    return [each["operation"] for each in live["metadata"]["managedFields"] if "applygate" in each["manager"]]


def fresh(space, body):
    trial = body | {"metadata": {"name": "fresh"}}
    return space.api.request("POST", f"{space.path(body, collection=True)}?dryRun=All", trial)


TWICE = [{"name": "PATH", "value": "/bin"}, {"name": "PATH", "value": "$(PATH):/opt"}]
PORTS = [{"name": "http", "containerPort": 80}, {"name": "metrics", "containerPort": 80}]
PAIRS = {
    "account removed": (web(pod={"serviceAccountName": "robot"}), web()),
    "account by its old name": (web(pod={"serviceAccount": "a"}), web(pod={"serviceAccount": "b"})),
    "pull policy follows the tag": (web({"image": "app:latest"}), web({"image": "app:2"})),
    "policy types follow the rules": (policy(), policy(egress=[{"ports": [{"port": 53}]}])),
    "recreate": (web(), web(strategy={"type": "Recreate"})),
    "on delete": (web(kind="StatefulSet"), web(kind="StatefulSet", updateStrategy={"type": "OnDelete"})),
    "env repeats": (web({"env": TWICE[:1]}), web({"env": TWICE})),
    "env repeats no more": (web({"env": TWICE}), web({"env": TWICE[1:]})),
    "ports repeat all along": (web({"ports": PORTS, "args": ["a"]}), web({"ports": PORTS})),
    "blank protocol": tuple(web({"ports": [{"containerPort": n, "protocol": None}]}) for n in (80, 81)),
    "map emptied": (web({"securityContext": {"runAsUser": 5}}), web({"securityContext": {}})),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_it_ends_as_a_create_would_in_one_change_that_diff_foretells(space, pair):
    before, after = PAIRS[pair]
    space.ready(space.apply(mset(before)))
    generation = space.get(before)["metadata"]["generation"]
    if before["kind"] == "Deployment":  # its controller's annotation counts as a generation too
        until(lambda: "deployment.kubernetes.io/revision" in space.get(before)["metadata"]["annotations"])
    assert list(headings(diff(space, mset(after))).values()) == ["change"]
    space.ready(space.apply(written := mset(after)))

    live = space.get(after)
    assert live["spec"] == fresh(space, after)["spec"] and our_entries(live) == ["Apply"]
    assert live["metadata"]["generation"] == generation + 1 and diff(space, written).code == 0
    assert not any(each["verb"] == "update" for each in space.requests() if "impersonatedUser" in each)


def test_a_create_takes_one_request_and_a_repeated_name_earns_a_warning(space):
    space.ready(space.set("app", web(), service(), policy()))
    assert [each["verb"] for each in space.requests() if "impersonatedUser" in each] == ["patch"] * 3
    twice = mset(web({"env": TWICE}))
    assert "PATH" in diff(space, twice).err
    space.ready(space.apply(twice))
    assert "PATH" in until(lambda: space.events("ManifestWarning"))[0]["message"]


def test_a_default_of_the_adopted_manifest_follows_too(space):
    space.apply(web({"image": "app:latest"}), manager="kubectl")
    space.ready(space.set("app", web({"image": "app:2"}), adopt=True))
    assert pod_of(space.get(web()))["containers"][0]["imagePullPolicy"] == "IfNotPresent"


@pytest.mark.parametrize("blank", [{}, {"clusterIP": ""}])
def test_a_headless_service_cannot_get_an_address_unless_it_is_recreated(space, blank):
    space.ready(space.apply(mset(service(clusterIP="None"))))
    written = mset(after := service(**blank))
    assert headings(diff(space, written)) == {"web": "refused"}
    apply = detail(space.stalled(space.apply(written)), "web")["apply"]
    assert (apply["reason"], apply["fields"]) == ("Immutable", [{"path": "spec.clusterIP", "live": '"None"'}])
    after["metadata"]["annotations"] = {"applygate.dev/on-immutable": "Recreate"}
    space.ready(space.set("app", after))
    assert space.get(after)["spec"]["clusterIP"] != "None"


def test_what_the_server_allocated_stays_also_if_the_manifest_named_it(space):
    space.ready(space.set("app", service(type="NodePort")))
    before = space.get(service())["spec"]
    space.ready(
        space.set("app", service(type="NodePort", clusterIP=before["clusterIP"], ports=before["ports"]))
    )
    space.ready(space.set("app", service(type="NodePort", selector={"app": "other"})))
    assert space.get(service())["spec"] == before | {"selector": {"app": "other"}}


def hpa(version, **spec):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}
    spec = {"scaleTargetRef": target, "maxReplicas": 3} | spec
    return m.obj(f"autoscaling/{version}", "HorizontalPodAutoscaler", "web", spec=spec)


MEMORY = {
    "type": "Resource",
    "resource": {"name": "memory", "target": {"type": "AverageValue", "averageValue": "1Gi"}},
}
CPU = {
    "type": "Resource",
    "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}},
}
HEADLESS = {"clusterIP": "None", "selector": {}}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (hpa("v2", metrics=[MEMORY]), hpa("v1")),
        (hpa("v1"), hpa("v2", behavior={})),
        (hpa("v2", metrics=[MEMORY, CPU]), hpa("v1")),
        (hpa("v1"), hpa("v2", metrics=[CPU, MEMORY])),
        (
            web({"env": TWICE}, kind="StatefulSet", updateStrategy={"type": "RollingUpdate"}),
            web({"env": TWICE}, kind="StatefulSet"),
        ),
        (service(**HEADLESS), service(**HEADLESS, ipFamilies=["IPv4"])),
        (service(clusterIP="None", ipFamilyPolicy="PreferDualStack"), service(clusterIP="None")),
    ],
    ids=[
        "to an older version",
        "to a newer version",
        "old target",
        "order",
        "strategy",
        "one family",
        "policy removed",
    ],
)
def test_what_the_server_would_carry_over_follows_too(space, before, after):
    space.ready(space.set("app", before))
    space.ready(space.set("app", after))
    assert space.get(after)["spec"] == fresh(space, after)["spec"]


def test_a_default_that_the_manifest_stops_naming_stays_where_it_would_not_come_back(space):
    space.ready(space.set("app", m.job("j", spec={"completions": None}), m.job("k", spec={"completions": 1})))
    space.ready(space.set("app", m.job("j", labels={"a": "b"}, spec={"completions": None}), m.job("k")))
    assert [space.get(m.job(name))["spec"]["completions"] for name in "jk"] == [1, 1]


def test_a_default_that_cannot_change_stays(space):
    def pod(image):
        return m.obj("v1", "Pod", "p", spec=m.template("p", image)["spec"])

    space.account("default", role=None)
    space.ready(space.set("app", pod("app:latest")))
    space.ready(space.set("app", pod("app:2")))
    [container] = space.get(pod(""))["spec"]["containers"]
    assert (container["image"], container["imagePullPolicy"]) == ("app:2", "Always")


def test_what_a_webhook_set_at_creation_stays(space):
    numbers = itertools.count()

    def judge(request):
        if request["name"] == "canary":
            return "in force"
        values = {"subdomain": f"n{next(numbers)}", "hostname": request["name"]}
        values |= {} if request["dryRun"] else {"priorityClassName": "real"}
        return [{"op": "add", "path": f"/spec/template/spec/{k}", "value": v} for k, v in values.items()]

    with Webhook(space.plane, judge) as webhook:
        rules = {"resources": ("deployments", "configmaps"), "kind": "Mutating", "operations": ("CREATE",)}
        configuration = space.apply(webhook.configuration(space, **rules))
        until(lambda: admission.refuses(space, m.config_map("canary")))
        space.ready(space.set("app", web()))
        before = pod_of(space.get(web()))
        space.ready(space.set("app", web(minReadySeconds=1)))
        space.delete(configuration)
    assert pod_of(space.get(web())) == before and before["priorityClassName"] == "real"


def test_what_a_webhook_put_into_an_empty_map_or_in_place_of_a_default_stays(space):
    chosen = {"resources": {"limits": {"cpu": "1"}}, "imagePullPolicy": "Never"}

    def judge(request):
        if request["name"] == "canary":
            return "in force"
        container = "/spec/template/spec/containers/0"
        return [{"op": "add", "path": f"{container}/{key}", "value": value} for key, value in chosen.items()]

    with Webhook(space.plane, judge) as webhook:
        rules = {"resources": ("deployments", "configmaps"), "kind": "Mutating", "operations": ("CREATE",)}
        configuration = space.apply(webhook.configuration(space, **rules))
        until(lambda: admission.refuses(space, m.config_map("canary")))
        space.ready(space.set("app", web({"resources": {}})))
        space.delete(configuration)
    for strategy in ({}, {"type": "Recreate"}):  # by an apply, and by a patch
        space.ready(space.set("app", web({"resources": {}, "image": "app:latest"}, strategy=strategy)))
        assert pod_of(space.get(web()))["containers"][0].items() >= chosen.items()


def test_an_update_needs_no_create_to_be_allowed(space):
    space.ready(space.set("app", web()))
    admission.policy(space, "false", "'no new ones'", operations=["CREATE"], resources=["deployments"])
    space.ready(space.set("app", web({"image": "app:2"})))
    assert pod_of(space.get(web()))["containers"][0]["image"] == "app:2"


def gear(space, version="v1", **spec):
    return m.obj(f"{space.group}/{version}", "Gear", "g", spec=spec)


def gears(space, **versions):
    """A CRD whose last version is the stored one. Each is given by the properties of its spec."""
    crd = m.crd(space.group, "Gear", versions=list(reversed(versions)))
    for each in crd["spec"]["versions"]:
        spec = {"type": "object", "properties": versions[each["name"]]}
        each["schema"] = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return crd


def test_a_blank_key_is_dropped_unless_it_may_be_null_and_a_map_can_be_emptied(space):
    text = {"type": "string"}
    tags = {"type": "object", "additionalProperties": text}
    space.apply(gears(space, v1={"note": text, "maybe": text | {"nullable": True}, "tags": tags}))
    account = space.account()
    for sent, stored in [
        ({"note": None, "maybe": None, "tags": {"a": "b"}}, {"maybe": None, "tags": {"a": "b"}}),
        ({"note": "x", "tags": {}}, {"note": "x", "tags": {}}),
        ({"note": None, "tags": {"a": None}}, {"tags": {}}),
    ]:
        space.ready(space.set("app", manifestsYaml=m.text(gear(space, **sent)), serviceAccountName=account))
        assert space.get(gear(space))["spec"] == stored


@pytest.mark.parametrize("rewritten", [False, True])  # in the new version, which may wipe managedFields
def test_it_follows_a_new_version_and_outlives_the_old_one(space, rewritten):
    old = {"size": {"type": "integer"}, "gone": {"type": "integer"}}
    new, account = old | {"access": {"type": "string", "default": "deny"}}, space.account()
    space.apply(gears(space, v1beta1=old))
    space.ready(space.set("app", gear(space, "v1beta1", size=1, gone=1), serviceAccountName=account))
    space.patch(gear(space, "v1beta1"), {"metadata": {"labels": {"seen": "yes"}}})
    crd = space.apply(gears(space, v1beta1=old, v1=new))
    until(lambda: space.get(gear(space)))
    space.patch(crd, {"status": {"storedVersions": ["v1"]}}, "/status")
    space.patch(gear(space, "v1" if rewritten else "v1beta1"), {"metadata": {"annotations": {"a": "b"}}})
    space.apply(gears(space, v1=new))
    until(lambda: space.get(gear(space, "v1beta1")) is None)
    for size in (2, 3):
        space.ready(space.set("app", gear(space, size=size), serviceAccountName=account))
        live = space.get(gear(space))
        assert (
            live["spec"] == {"size": size, "access": "deny"} and live["metadata"]["labels"]["seen"] == "yes"
        )


def test_an_immutable_field_is_named_alone_beside_a_change_that_needs_a_patch(space):
    space.ready(space.set("app", web()))
    after = web(strategy={"type": "Recreate"})
    after["spec"]["selector"]["matchLabels"]["tier"] = after["spec"]["template"]["metadata"]["labels"][
        "tier"
    ] = "a"
    apply = detail(space.stalled(space.set("app", after)), "web")["apply"]
    assert [each["path"] for each in apply["fields"]] == ["spec.selector.matchLabels.tier"]


@pytest.mark.parametrize("nth", [1, 2, 3])
def test_a_kill_between_its_requests_is_made_good(proxied, nth):
    def is_write(request):
        return request.method == "PATCH" and request.path.endswith("/web") and "dryRun" not in request.query

    before, after = PAIRS["on delete"]
    proxied.ready(proxied.set("app", before))
    kill_at(proxied, is_write, nth)
    resource = proxied.set("app", after)
    revive(proxied)
    proxied.ready(resource)
    live = proxied.get(after)
    assert live["spec"] == fresh(proxied, after)["spec"] and our_entries(live) == ["Apply"]


def autoscaler():
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    return m.obj(
        "autoscaling/v2", "HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": target, "maxReplicas": 9}
    )


@pytest.mark.parametrize(
    ("first", "scaler", "replicas"),
    [("set", "in the set", 3), ("set", "outside", 3), ("kubectl", "outside", 3), ("set", None, 1)],
)
def test_replicas_that_leave_the_manifest_for_an_autoscaler_keep_their_number(space, first, scaler, replicas):
    three, unset = web(replicas=3), web()
    del unset["spec"]["replicas"]
    space.ready(space.set("app", three)) if first == "set" else space.apply(three, manager="kubectl")
    if scaler == "outside":
        space.apply(autoscaler())
    beside = [autoscaler()] * (scaler == "in the set")
    for image in ("app:2", "app:3"):
        pod_of(unset)["containers"][0]["image"] = image
        space.ready(space.set("app", unset, *beside, adopt=True))
        assert space.get(unset)["spec"]["replicas"] == replicas


def test_adoption_drops_what_any_tool_applied_and_diff_shows_it(space):
    theirs = web({"args": ["old"], "livenessProbe": {"tcpSocket": {"port": 80}}}, minReadySeconds=3)
    space.apply(theirs, manager="fleet-agent")
    space.patch(theirs, {"spec": {"revisionHistoryLimit": 2}}, manager="some-controller")
    dropped = changed(diff(space, written := mset(web(), adopt=True)))
    assert {"-minReadySeconds: 3", "-livenessProbe:"} <= set(dropped) and "revisionHistory" not in str(
        dropped
    )
    space.ready(space.apply(written))
    live = space.get(theirs)
    assert live["spec"] == fresh(space, web(revisionHistoryLimit=2))["spec"]
    assert "fleet-agent" not in [each["manager"] for each in live["metadata"]["managedFields"]]


def test_adoption_leaves_an_immutable_field_that_the_manifest_omits(space):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = m.obj("v1", "PersistentVolumeClaim", "data", notes=SKIP, spec=spec)
    theirs = m.obj(
        "v1", "PersistentVolumeClaim", "data", labels={"old": "x"}, spec=spec | {"volumeName": "v"}
    )
    space.kubectl("create", "-f", "-", input=m.text(theirs))
    space.ready(space.set("app", claim, adopt=True))
    claim["metadata"]["labels"] = {"new": "y"}
    space.ready(space.set("app", claim))
    live = space.get(claim)
    assert live["spec"]["volumeName"] == "v" and "old" not in live["metadata"]["labels"]
    assert "spec.volumeName" in until(lambda: space.events("ServerWarning"))[0]["message"]


def test_an_orphan_is_in_no_tools_way_and_a_later_set_still_knows_its_fields(space):
    bodies = [m.config_map(name, {"a": "1", "b": "2"}) for name in ("theirs", "ours")]
    space.delete(resource := space.ready(space.set("old", *bodies, deletionPolicy="Orphan")))
    space.gone(resource)
    assert our_entries(space.get(bodies[0])) == []
    space.kubectl("apply", "--server-side", "-f", "-", input=m.text(m.config_map("theirs", {"a": "next"})))
    space.ready(space.set("new", m.config_map("ours", {"a": "1"})))
    assert space.get(bodies[1])["data"] == {"a": "1"}


def test_an_account_needs_no_right_to_update(space):
    rules = [
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "create", "patch", "delete"]}
    ]
    space.apply(m.obj(f"{RBAC}/v1", "ClusterRole", space.name, rules=rules))
    account = space.account(role=space.name, everywhere=False)
    for body in PAIRS["recreate"]:
        space.ready(space.set("app", body, serviceAccountName=account))
    assert space.get(web())["spec"]["strategy"] == {"type": "Recreate"}


def test_an_object_that_changes_before_every_write_is_still_updated_and_pruned(proxied):
    beats = itertools.count()

    def beat(request):
        if request.method != "GET" and request.path.endswith("/deployments/web"):
            proxied.patch(web(), {"status": {"collisionCount": next(beats) + 1}}, "/status")

    proxied.ready(proxied.set("app", web(), m.config_map("stays")))
    proxied.proxy.fault = beat
    proxied.ready(proxied.set("app", web(strategy={"type": "Recreate"}), m.config_map("stays")))
    assert proxied.get(web())["spec"]["strategy"] == {"type": "Recreate"}
    proxied.set("app", m.config_map("stays"))
    proxied.gone(web())


def test_a_controllers_items_in_a_list_of_ours_stay(space):
    zones = {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"}
    space.apply(gears(space, v1={"zones": zones}))
    account = space.account()
    space.ready(space.set("app", gear(space, zones=["a"]), serviceAccountName=account))
    space.apply(gear(space, zones=["theirs"]), manager="some-controller")
    space.ready(space.set("app", gear(space, zones=["b"]), serviceAccountName=account))
    assert sorted(space.get(gear(space))["spec"]["zones"]) == ["b", "theirs"]


def test_a_conversion_webhook_goes_with_the_certificate_that_was_injected_into_it(space):
    plain, account = gears(space, v1={}), space.account()
    webhook = {
        "conversionReviewVersions": ["v1"],
        "clientConfig": {"url": "https://127.0.0.1:1/", "caBundle": ""},
    }
    converted = plain | {"spec": plain["spec"] | {"conversion": {"strategy": "Webhook", "webhook": webhook}}}
    space.ready(space.set("app", converted, serviceAccountName=account))
    injected = {"clientConfig": {"caBundle": base64.b64encode(space.plane.ca_file.read_bytes()).decode()}}
    space.patch(plain, {"spec": {"conversion": {"webhook": injected}}}, manager="injector")
    space.ready(space.set("app", plain, serviceAccountName=account))
    assert space.get(plain)["spec"]["conversion"] == {"strategy": "None"}


def test_a_create_goes_without_its_condition_where_a_server_refuses_that(space):
    """As some aggregated servers do."""
    admission.policy(
        space, "!has(object.metadata.resourceVersion)", "'no resourceVersion on a create'", ["CREATE"]
    )
    space.ready(space.set("app", m.config_map("a")))
    assert [each["responseStatus"]["code"] for each in space.writes()] == [422, 201]


def test_a_set_from_a_backup_is_ready_only_once_the_objects_are_its_own_again(alone):
    report = {"mode": "Report"}
    backup = alone.ready(alone.set("app", m.config_map("c", {"v": "1"}), drift=report))
    alone.ready(alone.set("app", m.config_map("c", {"v": "2"}), m.config_map("later"), drift=report))
    alone.operator.kill()
    alone.patch(backup, {"metadata": {"finalizers": None}})
    alone.delete(backup)
    restored = alone.set("app", m.config_map("c", {"v": "1"}), drift=report)
    alone.patch(restored, {"status": backup["status"]}, "/status")
    alone.operator.start()
    uid = restored["metadata"]["uid"]
    alone.wait(restored, lambda body: body["status"]["observedUID"] == uid and is_true(body, "Ready"))
    assert alone.get(m.config_map("c"))["data"] == {"v": "1"} and alone.get(m.config_map("later")) is None


def test_an_empty_map_is_no_change_to_a_field_that_cannot_change(space):
    def storage(**rest):
        return m.obj("storage.k8s.io/v1", "StorageClass", space.name, provisioner="example.com/disk", **rest)

    account, after = space.account(), storage(parameters={}, mountOptions=["ro"])
    space.ready(space.set("app", storage(), serviceAccountName=account))
    space.ready(space.set("app", after, serviceAccountName=account))
    assert space.get(after)["mountOptions"] == ["ro"]


def test_a_service_cannot_give_up_its_address_along_with_its_selector(space):
    # A create would get both IP families, and a single-stack server panics at an update that names them.
    log = space.plane.directory / "kube-apiserver.log"
    earlier_panics = log.read_text().count("Observed a panic")  # the oracle of tests/histories causes some
    space.ready(space.set("app", service()))
    apply = detail(space.stalled(space.set("app", service(**HEADLESS))), "web")["apply"]
    assert (apply["reason"], [each["path"] for each in apply["fields"]]) == ("Immutable", ["spec.clusterIP"])
    assert log.read_text().count("Observed a panic") == earlier_panics
