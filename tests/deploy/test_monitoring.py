"""The alert rules and the dashboard, with the real promtool and Prometheus."""

import contextlib
import http.client
import json
import re
from pathlib import Path
from urllib.parse import urlencode

import pytest

from applygate.sandbox import processes
from tests.deploy import chart, tools
from tests.support import manifests as m
from tests.support.waiting import until

CASES = Path(__file__).with_name("alerts_test.yaml")
RULES = tools.documents((chart.PATH / "monitoring/alerts.yaml").read_text())[0]["groups"][0]["rules"]
BOARD = json.loads((chart.PATH / "monitoring/dashboard.json").read_text())


def chart_rules(folder, alerts, **values):
    bodies = chart.render(prometheusRule={"enabled": True, "alerts": alerts}, **values)
    [rule] = chart.of_kind(bodies, "PrometheusRule")
    (folder / "rules.json").write_text(json.dumps(rule["spec"]))
    return folder / "rules.json"


@contextlib.contextmanager
def prometheus(folder, rules, target):
    """Run Prometheus, and provide a function that queries its API."""
    scrape = {"job_name": "applygate", "static_configs": [{"targets": [target]}]}
    every = {"scrape_interval": "500ms", "evaluation_interval": "200ms"}
    config, log, port = folder / "prometheus.json", folder / "prometheus.log", processes.free_port()
    config.write_text(json.dumps({"global": every, "rule_files": [str(rules)], "scrape_configs": [scrape]}))
    flags = [f"--web.listen-address=127.0.0.1:{port}", f"--storage.tsdb.path={folder / 'data'}"]
    server = processes.spawn([tools.program("prometheus"), f"--config.file={config}", *flags], log, {})

    def get(path):
        assert server.poll() is None, processes.tail(log)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 30)) as connection:
            with contextlib.suppress(ConnectionRefusedError):
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status, response.read()
            return 0, b""

    def ask(path, **query):
        status, body = get(f"/api/v1/{path}?{urlencode(query)}")
        assert status == 200, body
        return json.loads(body)["data"]

    try:
        until(lambda: get("/-/ready")[0] == 200)
        yield ask
    finally:
        processes.stop(server, grace=0)


def test_the_rules_pass_their_cases():
    tools.run("promtool", "test", "rules", CASES)


def test_every_alert_has_a_case_that_fires_and_a_runbook_entry():
    tests = tools.documents(CASES.read_text())[0]["tests"]
    firing = {case["alertname"] for test in tests for case in test["alert_rule_test"] if "exp_alerts" in case}
    manual = (tools.ROOT / "docs/alerts.md").read_text()
    assert (
        {rule["alert"] for rule in RULES} == firing == set(re.findall(r"^### (Applygate\w+)$", manual, re.M))
    )
    for rule in RULES:
        section = f"docs/alerts.md#{rule['alert'].lower()}"
        assert rule["annotations"]["runbook_url"] == rule["annotations"]["runbook"] == section


@pytest.mark.external
def test_each_alert_of_the_chart_leads_to_its_own_section_wherever_the_runbook_is():
    base, own = "https://wiki.example.com/alerts.md", "https://wiki.example.com/drift"
    changes = {"ApplygateDrift": {"annotations": {"runbook_url": own}}}
    bodies = chart.render(prometheusRule={"enabled": True, "runbookUrl": base, "alerts": changes})
    [group] = chart.of_kind(bodies, "PrometheusRule")[0]["spec"]["groups"]
    headings = re.findall(r"^### (\w+)$", (tools.ROOT / "docs/alerts.md").read_text(), re.M)
    expected = {heading: f"{base}#{heading.lower()}" for heading in headings} | {"ApplygateDrift": own}
    assert {rule["alert"]: rule["annotations"]["runbook_url"] for rule in group["rules"]} == expected


def test_the_chart_misses_a_shard_that_has_no_pod_at_all(tmp_path):
    changes = {"ApplygateDrift": {"enabled": False}, "ApplygateOperatorAbsent": {"labels": {"team": "ops"}}}
    rules = chart_rules(tmp_path, changes, shards=[{"name": "blue"}, {"name": "green"}])
    assert "ApplygateDrift" not in rules.read_text()
    here = f'namespace="{chart.NAMESPACE}"'
    leaders = here, f'{here}, shard="green"', 'namespace="another-release", shard="blue"'
    labels = f'alertname="ApplygateOperatorAbsent", alertstate="firing", severity="critical", {here}'
    expected = [{"labels": f'ALERTS{{{labels}, shard="blue", team="ops"}}', "value": 1}]
    case = {
        "interval": "1m",
        "input_series": [{"series": f"applygate_leader{{{each}}}", "values": "1x9"} for each in leaders],
        "promql_expr_test": [{"expr": "ALERTS", "eval_time": "6m", "exp_samples": expected}],
    }
    (tmp_path / "case.json").write_text(json.dumps({"rule_files": [str(rules)], "tests": [case]}))
    tools.run("promtool", "test", "rules", tmp_path / "case.json")


def test_prometheus_alerts_on_a_service_without_ports_and_fills_the_dashboard(alone, tmp_path):
    rules = chart_rules(tmp_path, {"ApplygateApplyFailed": {"for": "0s", "keep_firing_for": "0s"}})
    with prometheus(tmp_path, rules, f"127.0.0.1:{alone.operator.port}") as ask:

        def firing():
            return [each for each in ask("alerts")["alerts"] if each["state"] == "firing"]

        alone.stalled(alone.set("shop", m.deployment("web"), m.service("web", ports=())))
        [alert] = until(firing)
        assert alert["annotations"]["summary"] == f"{alone.name}/shop cannot apply 1 of its objects: Invalid"

        panels = [target["expr"] for panel in BOARD["panels"] for target in panel["targets"]]
        for query in panels:
            query = query.replace("$namespace", alone.name).replace("$__rate_interval", "1m")
            until(lambda query=query: ask("query", query=query)["result"], say=query.__str__)
        # A name that is wrong can hide behind `or`, `unless` and `absent`.
        text = " ".join([*panels, str(BOARD["templating"]), *(rule["expr"] for rule in RULES)])
        declared = re.findall(r"^# TYPE (\w+) gauge", alone.operator.get("/metrics")[1], re.MULTILINE)
        scraped = {*ask("label/__name__/values"), *declared}  # some gauges have no series while all is well
        assert set(re.findall(r"\b(?:applygate|process)_\w+", text)) <= scraped
        manual = (tools.ROOT / "docs/alerts.md").read_text()
        ours = {name for name in scraped if name.startswith("applygate_") and not name.endswith("_created")}
        assert [name for name in ours if re.sub("_(bucket|sum|count)$", "", name) not in manual] == []

        shop = alone.ready(alone.set("shop", m.deployment("web"), m.service("web")))
        until(lambda: not firing())
        assert until(lambda: ask("query", query="applygate_ready == 1")["result"])
        alone.delete(shop)
        until(lambda: not ask("query", query='{name="shop"}')["result"])
