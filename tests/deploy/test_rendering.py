"""What the chart renders, with no cluster."""

import json
import shutil
import tomllib
from importlib import resources

import pytest

from applygate.checks.health import overrides
from applygate.model import crds
from applygate.render.manifests import Source
from tests.deploy import chart, tools

ON = {"enabled": True}


def essence(bodies):
    """Index objects by identity, without the labels that only say which tool installed them."""
    for body in bodies:
        labels = body["metadata"].get("labels", {})
        body["metadata"]["labels"] = {k: v for k, v in labels.items() if "app.kubernetes.io/" not in k}
    return {(body["kind"], body["metadata"]["name"]): body for body in bodies}


def test_the_sandbox_has_exactly_the_rights_and_the_policy_of_the_chart():
    sandbox = tools.documents(resources.files("applygate.sandbox").joinpath("access.yaml").read_text())
    others = "Namespace", "CustomResourceDefinition", "Deployment", "PodDisruptionBudget", "Service"
    assert essence([each for each in chart.render() if each["kind"] not in others]) == essence(
        [each for each in sandbox if each["kind"] not in others]
    )


def test_a_packaged_chart_has_the_crds_of_the_model_and_its_version(tmp_path):
    version = tomllib.loads((tools.ROOT / "pyproject.toml").read_text())["project"]["version"]
    tools.run("helm", "lint", "--strict", chart.PATH)
    tools.run("helm", "package", chart.PATH, "-d", tmp_path)
    bodies = chart.render(tmp_path / f"applygate-{version}.tgz")
    assert [each["spec"] for each in chart.of_kind(bodies, "CustomResourceDefinition")] == [
        tools.documents(text)[0]["spec"] for _, text in sorted(crds.files().items())
    ]
    [deployment] = chart.of_kind(bodies, "Deployment")
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == f"applygate:{version}"


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"namespaces": ["Shop"]}, "/namespaces/0"),
        ({"defaultUser": {"namespaces": ["Shop"]}}, "/defaultUser/namespaces/0"),
        ({"namespaces": ["shop"], "defaultUser": {"namespaces": ["blog"]}}, "has blog, which is not among"),
        ({"shards": [{"name": "a"}, {"name": "a"}]}, "a is listed twice"),
        ({"prometheusRule": {"runbookUrl": "alerts.md#runbook"}}, "/prometheusRule/runbookUrl"),
        ({"networkPolicy": {"apiServer": {"ports": []}}}, "/networkPolicy/apiServer/ports"),
        ({"networkPolicy": {"apiServer": {"cidrs": ["192.0.2.1"]}}}, "/networkPolicy/apiServer/cidrs/0"),
        ({"prometheusRule": {"enabled": True, "alerts": {"Drift": {}}}}, "there is no alert Drift"),
    ],
)
def test_wrong_values_are_refused(values, words):
    done = chart.template(check=False, **values)
    assert done.returncode and words in done.stderr


@pytest.mark.external
@pytest.mark.parametrize(
    ("values", "bound_in"),
    [
        ({}, [None]),
        ({"namespaces": ["shop", "blog"]}, ["shop", "blog"]),
        ({"defaultUser": {"namespaces": ["shop", "123"]}}, ["shop", "123"]),
        ({"namespaces": ["shop", "blog"], "defaultUser": {"namespaces": ["blog"]}}, ["blog"]),
        ({"defaultUser": {"namespaces": ["shop"], "clusterRole": ""}}, []),
    ],
)
def test_the_default_user_is_bound_only_where_the_values_say(values, bound_in):
    bindings = [each for each in chart.render(**values) if "applygate:default" in str(each.get("subjects"))]
    assert [(each["kind"], each["metadata"].get("namespace")) for each in bindings] == [
        ("RoleBinding" if namespace else "ClusterRoleBinding", namespace) for namespace in bound_in
    ]


@pytest.mark.parametrize("values", [{}, {"networkPolicy": ON, "prometheusRule": ON}])
def test_a_release_that_reuses_the_values_of_0_1_0_gets_the_later_defaults(tmp_path, values):
    """`helm upgrade --reuse-values` renders the new templates with the old chart's values.yaml."""
    reused = shutil.copytree(chart.PATH, tmp_path / "chart")
    shutil.copy(tools.ROOT / "tests/data/released-values.yaml", reused / "values.yaml")
    kept = {"resources": {"limits": {"memory": "2Gi"}}}  # a default that has changed since
    assert chart.render(reused, **values) == chart.render(**values, **kept)


def test_a_shard_has_its_own_size():
    shards = [{"name": "7", "replicas": 1, "resources": {"limits": {"memory": "8Gi"}}}, {"name": "no"}]
    bodies = chart.render(shards=shards)
    sizes = {
        each["spec"]["selector"]["matchLabels"]["applygate.dev/shard"]: (
            each["spec"]["replicas"],
            each["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"],
        )
        for each in chart.of_kind(bodies, "Deployment")
    }
    assert sizes == {"": (2, "4Gi"), "7": (1, "8Gi"), "no": (2, "4Gi")}
    budgets = [each["metadata"]["name"] for each in chart.of_kind(bodies, "PodDisruptionBudget")]
    assert budgets == ["applygate", "applygate-no"]


def test_the_monitor_finds_every_pod_and_the_dashboard_arrives_whole():
    on = {"enabled": True, "labels": {"release": "prometheus"}}
    bodies = chart.render(serviceMonitor=on, dashboard=on, shards=[{"name": "blue"}])
    [monitor], [service], [board] = (
        chart.of_kind(bodies, kind) for kind in ("ServiceMonitor", "Service", "ConfigMap")
    )
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    [port] = service["spec"]["ports"]
    assert monitor["spec"]["endpoints"][0]["port"] == port["name"]
    for pod in (each["spec"]["template"] for each in chart.of_kind(bodies, "Deployment")):
        assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        assert pod["spec"]["containers"][0]["ports"][0]["name"] == port["targetPort"]
    shipped = (chart.PATH / "monitoring/dashboard.json").read_text()
    assert json.loads(board["data"]["applygate.json"]) == json.loads(shipped)


@pytest.mark.external
def test_health_rules_reach_the_operator_as_a_file_and_other_rules_give_other_pods():
    def rendered(*rules):
        bodies = chart.render(healthRules=list(rules), podAnnotations={"team": "platform"})
        return chart.of_kind(bodies, "ConfigMap"), chart.of_kind(bodies, "Deployment")[0]["spec"]["template"]

    rule = {"target": {"kind": "Database"}, "for": "jsonpath={.status.state}=online"}
    [config], template = rendered(rule)
    [(name, content)], [container] = config["data"].items(), template["spec"]["containers"]
    assert [each.written.for_ for each in overrides.read(Source(name, content))] == [rule["for"]]
    assert f"--health-rules={container['volumeMounts'][0]['mountPath']}/{name}" in container["args"]
    assert template["spec"]["volumes"][0]["configMap"]["name"] == config["metadata"]["name"]
    assert template["metadata"] != rendered(rule | {"for": "create"})[1]["metadata"]
    assert rendered()[1]["metadata"]["annotations"] == {"team": "platform"}
