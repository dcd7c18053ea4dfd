"""Argo CD, Flux's expressions and Helm's kstatus judge statuses that the operator wrote."""

import json

import pytest
from cel_expr_python import cel

from tests.deploy import tools
from tests.support import manifests as m
from tests.support.space import watched_space

ARGO, FLUX = tools.ROOT / "deploy/argocd", tools.ROOT / "deploy/flux"

# For each moment in a resource's life: Argo CD's health, words of its message, and Flux's verdict.
MOMENTS = {
    "set unseen": ("Progressing", "waiting for applygate", "InProgress"),
    "set rolling out": ("Progressing", "Deployment", "InProgress"),
    "set ready": ("Healthy", "Succeeded", "Current"),
    "set ready for an old generation": ("Progressing", "waiting for applygate", "InProgress"),
    "set stalled": ("Degraded", "spec.ports: Required value", "Failed"),
    "set stalled and asked again": ("Progressing", "waiting for applygate", "InProgress"),
    "set stalled again": ("Degraded", "spec.ports: Required value", "Failed"),
    "set stalled for an old generation": ("Progressing", "waiting for applygate", "InProgress"),
    "set waiting for a kind": ("Progressing", "ApplyFailed", "InProgress"),
    "set suspended with a failure": ("Suspended", "ApplyFailed", "InProgress"),
    "set suspended and complete": ("Suspended", "spec.suspend", "Current"),
    "set braked": ("Suspended", "incident", "Current"),
    "set suspended with work left": ("Suspended", "spec.suspend", "InProgress"),
    "gate unseen": ("Progressing", "waiting for applygate", "InProgress"),
    "gate pending": ("Progressing", "ObjectNotFound", "InProgress"),
    "gate open": ("Healthy", "Open", "Current"),
    "gate open for an old generation": ("Progressing", "waiting for applygate", "InProgress"),
    "gate failed": ("Degraded", "UnknownField", "Failed"),
    "gate failed and asked again": ("Progressing", "waiting for applygate", "InProgress"),
    "gate failed again": ("Degraded", "UnknownField", "Failed"),
}


@pytest.fixture(scope="module")
def seen(installed, operator):
    """Record the resource at each moment. The response to a change still has the status from before it."""
    at, web = {}, m.deployment("web", "app:pending")
    with watched_space(installed, operator) as space:
        at["set unseen"] = app = space.set("app", web)
        at["set rolling out"] = space.reason(app, "Progressing", "Deployment")
        space.run_pods("app=web", "ready")
        at["set ready"] = space.ready(app)
        at["set ready for an old generation"] = space.set("app", web, m.service("web", ports=()))
        at["set stalled"] = space.stalled(app)
        at["set stalled and asked again"] = space.request_again(app)
        at["set stalled again"] = space.stalled(app)
        at["set stalled for an old generation"] = fix = space.set("app", web, m.service("web"))
        space.ready(app)
        at["set suspended and complete"] = space.ready(space.set("app", web, m.service("web"), suspend=True))
        space.ready(space.set("app", web, m.service("web")))
        at["set braked"] = space.reason(space.annotate(app, "applygate.dev/suspend", "incident"), "Suspended")
        at["set suspended with work left"] = space.reason(
            space.set("held", m.config_map("c"), suspend=True), "Suspended"
        )
        widget = m.obj(f"{space.group}/v1", "Widget", "w")
        at["set waiting for a kind"] = space.reason(space.set("early", widget), "ApplyFailed")
        at["set suspended with a failure"] = space.reason(
            space.set("early", widget, suspend=True), "ApplyFailed"
        )

        flag = m.config_map("flag")
        at["gate unseen"] = gate = space.gate("gate", m.check(flag, "create"))
        at["gate pending"] = space.reason(gate, "ObjectNotFound")
        space.apply(flag)
        at["gate open"] = space.ready(gate)
        at["gate open for an old generation"] = space.gate("gate", m.check(flag, "jsonpath={.dta.mode}"))
        at["gate failed"] = space.stalled(gate)
        at["gate failed and asked again"] = space.request_again(gate)
        at["gate failed again"] = space.stalled(gate)
    generation = fix["metadata"]["generation"]
    at["fixing"] = [
        each for each in space.sets.versions(name="app") if each["metadata"]["generation"] == generation
    ]
    space.clear()
    return at


@pytest.fixture(scope="module")
def argo(installed, tmp_path_factory):
    """Return Argo CD's health and message for a resource, after the documented patch of argocd-cm."""
    folder = tmp_path_factory.mktemp("argo")
    stock = m.config_map("argocd-cm", {"url": ""}, labels={"app.kubernetes.io/part-of": "argocd"})
    patch = "patch", "--local", "-f", "-", "--patch-file", ARGO / "argocd-cm.yaml", "-o=yaml"
    (folder / "cm.yaml").write_text(installed.kubectl(*patch, input=json.dumps(stock)).stdout)

    def judge(body):
        (folder / "body.json").write_text(json.dumps(body))
        command = "admin", "settings", "resource-overrides", "health", folder / "body.json"
        out = tools.run("argocd", *command, "--argocd-cm-path", folder / "cm.yaml", plane=installed).stdout
        return out.partition("STATUS: ")[2].partition("\n")[0], out.partition("MESSAGE: ")[2]

    return judge


@pytest.fixture(scope="module")
def flux_example(installed):
    return tools.documents(installed.kubectl("kustomize", FLUX).stdout)


def flux(example, body):
    """kustomize-controller's order of evaluation. An expression that errs raises."""
    [rule] = [each for each in example[0]["spec"]["healthCheckExprs"] if each["kind"] == body["kind"]]
    assert rule["apiVersion"] == body["apiVersion"]
    if body["status"]["observedGeneration"] != body["metadata"]["generation"]:
        return "InProgress"
    env = cel.NewEnv(variables=dict.fromkeys(body, cel.Type.DYN))
    for key, verdict in {"inProgress": "InProgress", "failed": "Failed", "current": "Current"}.items():
        result = env.compile(rule[key]).eval(data=body).value()
        assert isinstance(result, bool), result
        if result:
            return verdict
    return "InProgress"


@pytest.mark.parametrize("moment", MOMENTS)
def test_argo_cd_and_flux_judge_each_moment(seen, argo, flux_example, moment):
    health, message = argo(seen[moment])
    assert (health, flux(flux_example, seen[moment])) == MOMENTS[moment][::2]
    assert MOMENTS[moment][1] in message


def test_the_release_that_fixes_a_failure_never_fails(seen, flux_example):
    assert {flux(flux_example, body) for body in seen["fixing"]} == {"InProgress", "Current"}


def test_the_sync_wave_example_holds_its_second_wave(space, argo):
    gate, web = sorted(
        tools.documents((ARGO / "sync-waves.yaml").read_text()),
        key=lambda body: int(body["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"]),
    )
    assert argo(space.reason(space.apply(gate), "ObjectNotFound"))[0] == "Progressing"
    space.apply(m.deployment("db", kind="StatefulSet", spec={"serviceName": "db"}))
    assert argo(space.ready(gate))[0] == argo(space.ready(space.apply(web)))[0] == "Healthy"


def helm_wait(space, folder, body, seconds=60):
    (folder / "templates").mkdir(exist_ok=True)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
    (folder / "templates/all.yaml").write_text(m.text(body))
    flags = "--install", "--wait", f"--timeout={seconds}s", "-n", space.name
    return tools.run("helm", "upgrade", "app", folder, *flags, plane=space.plane, check=False)


def test_kstatus_needs_no_configuration_for_a_set(space, tmp_path):
    def release(*bodies, **spec):
        return m.obj(m.API, "ManifestSet", "app", spec={"manifests": list(bodies)} | spec)

    done = helm_wait(space, tmp_path, release(m.service("web", ports=())))
    assert "status: Failed" in done.stderr and "spec.ports: Required value" in done.stderr
    fixed = release(m.service("web"), m.deployment("web"))
    assert helm_wait(space, tmp_path, fixed).returncode == 0
    assert space.get(m.deployment("web"))["status"]["readyReplicas"] == 1
    done = helm_wait(space, tmp_path, release(m.config_map("c"), suspend=True), 2)
    assert done.returncode and "deadline exceeded" in done.stderr, done.stderr
    space.reason(fixed, "Suspended")


def test_kstatus_needs_no_configuration_for_a_gate(space, tmp_path):
    def release(for_):
        return m.obj(m.API, "WaitGate", "gate", spec={"checks": [m.check(m.config_map("flag"), for_)]})

    done = helm_wait(space, tmp_path, release("create"), 2)
    assert done.returncode and "deadline exceeded" in done.stderr, done.stderr
    space.apply(m.config_map("flag"))
    assert helm_wait(space, tmp_path, release("create")).returncode == 0
    done = helm_wait(space, tmp_path, release("jsonpath={.dta.mode}"))
    assert "status: Failed" in done.stderr and "deadline" not in done.stderr, done.stderr
