"""The chart's NetworkPolicy, as the real server would store it. Nothing in the sandbox enforces one."""

import pytest

from tests.deploy import chart

PATH = f"/apis/networking.k8s.io/v1/namespaces/{chart.NAMESPACE}/networkpolicies"


def tcp(*ports):
    return [{"protocol": "TCP", "port": port} for port in ports]


def stored(plane, bodies):
    [policy] = chart.of_kind(bodies, "NetworkPolicy")
    return plane.api.request("POST", f"{PATH}?dryRun=All&fieldValidation=Strict", policy)["spec"]


@pytest.mark.external
def test_there_is_none_unless_asked_for():
    assert chart.of_kind(chart.render(), "NetworkPolicy") == []


def test_it_covers_every_shard_and_opens_only_metrics_the_api_server_and_dns(installed):
    bodies = chart.render(networkPolicy={"enabled": True}, shards=[{"name": "blue"}], metrics={"port": 9100})
    spec = stored(installed, bodies)
    first, blue = (each["spec"]["template"] for each in chart.of_kind(bodies, "Deployment"))
    for pod in (first, blue):
        assert {}.items() < spec["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
        [port] = pod["spec"]["containers"][0]["ports"]
        assert spec["ingress"] == [{"ports": tcp(port["containerPort"])}]
    assert spec["policyTypes"] == ["Ingress", "Egress"]
    dns = [{"protocol": "UDP", "port": 53}, *tcp(53)]
    assert spec["egress"] == [{"ports": tcp(443, 6443)}, {"ports": dns}]


def test_the_values_narrow_and_widen_it(installed):
    monitoring = [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}]
    cidrs, proxy = ["192.0.2.1/32", "2001:db8::/64"], {"ports": tcp(3128)}
    values = {
        "enabled": True,
        "metricsFrom": monitoring,
        "apiServer": {"cidrs": cidrs, "ports": [8443]},
        "dns": False,
        "extraEgress": [proxy],
    }
    spec = stored(installed, chart.render(networkPolicy=values))
    assert spec["ingress"] == [{"ports": tcp(8080), "from": monitoring}]
    server = {"ports": tcp(8443), "to": [{"ipBlock": {"cidr": cidr}} for cidr in cidrs]}
    assert spec["egress"] == [server, proxy]
