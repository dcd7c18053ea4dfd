"""Recipes for Services, Ingresses and NetworkPolicies. Every address in them is on loopback."""

from tests.histories.choices import ABSENT
from tests.histories.recipes import settings

_FIRST_NODE_PORT = 30001  # the server allocates from the top of its range, and leaves the first 86 to users


def service(pick, place):
    type_ = pick("type", ABSENT, "ClusterIP", "NodePort", "LoadBalancer", "ExternalName", weight=5)
    exposed = type_ in ("NodePort", "LoadBalancer")
    web = {
        "name": pick("port name", "web", "http", ABSENT),
        "port": pick("port", 80, 81, weight=3),
        **pick.fields(targetPort=(80, 8080, "http"), protocol=("TCP", "UDP"), appProtocol=("http",)),
        "nodePort": pick.optional("nodePort", _FIRST_NODE_PORT + place.number) if exposed else ABSENT,
    }
    others = {"name": "metrics", "port": 9090}, {"name": "stream", "port": 80, "protocol": "SCTP"}
    sticky = {"sessionAffinity": "ClientIP"}
    spec = {
        "type": type_,
        "ports": pick.items("ports", web, *others, weight=2, required=True),
        "selector": pick("selector", {"app": "web"}, {"app": "web", "tier": "a"}, {}, ABSENT),
        **pick(
            "sessionAffinity",
            {},
            {"sessionAffinity": "None"},
            sticky,
            sticky | {"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 60}}},
            sticky | {"sessionAffinityConfig": {}},
            weight=2,
        ),
        **pick.fields(weight=0.5, publishNotReadyAddresses=(False, True)),
    }
    if type_ == "ExternalName":
        return {"apiVersion": "v1", "spec": spec | {"externalName": "localhost"}}
    spec |= pick.fields(
        internalTrafficPolicy=("Cluster", "Local"),
        ipFamilyPolicy=("SingleStack", "PreferDualStack"),
        ipFamilies=(["IPv4"],),
    )
    if exposed:
        spec |= pick.fields(weight=2, externalTrafficPolicy=("Cluster", "Local"))
    else:
        spec |= pick.fields(weight=2, clusterIP=("None", ""))
    if type_ == "LoadBalancer":
        spec |= pick.fields(
            allocateLoadBalancerNodePorts=(True, False),
            loadBalancerClass=("example.com/balancer",),
            loadBalancerSourceRanges=(["127.0.0.0/8"], []),
        )
    return {"apiVersion": "v1", "spec": spec}


def ingress(pick, place):
    def backend(name):
        return pick(
            name,
            {"service": {"name": "web", "port": {"number": 80}}},
            {"service": {"name": "web", "port": {"name": "http"}}},
            {"resource": {"apiGroup": "example.com", "kind": "Bucket", "name": "files"}},
            weight=2,
        )

    path = {"path": "/", "pathType": pick("pathType", "Prefix", "Exact"), "backend": backend("backend")}
    rules = ({"host": f"{each}.localhost", "http": {"paths": [path]}} for each in "abc")
    spec = {
        "defaultBackend": pick("has defaultBackend", backend("defaultBackend"), ABSENT),
        "rules": pick.items("rules", *rules),
        **pick.fields(ingressClassName=("a", "b"), tls=([{"hosts": ["a.localhost"]}], [{}], [])),
    }
    return {"apiVersion": "networking.k8s.io/v1", "spec": spec}


def network_policy(pick, place):
    def rules(name, peers):
        port = pick(f"{name} port", {"port": 80}, {"port": 80, "protocol": "TCP"}, {"protocol": "UDP"})
        peer = pick(f"{name} peer", {"podSelector": {}}, {"ipBlock": {"cidr": "127.0.0.0/8"}}, weight=0.5)
        return pick.items(name, {"ports": [port]}, {peers: [peer]}, {}, weight=4)

    spec = {
        "podSelector": settings.selector(pick, "podSelector"),
        "ingress": rules("ingress", "from"),
        "egress": rules("egress", "to"),
        "policyTypes": pick.optional("policyTypes", ["Ingress"], ["Egress"], ["Ingress", "Egress"], []),
    }
    return {"apiVersion": "networking.k8s.io/v1", "spec": spec}
