"""A custom kind, Gadget, served in two versions: its definition and its recipe."""

import yaml

from tests.histories.choices import ABSENT
from tests.support import manifests

_SPEC = """
type: object
properties:
  size: {type: integer, default: 1}
  tier:
    type: string
    default: basic
    x-kubernetes-validations: [{rule: self == oldSelf, message: the tier is set once}]
  subdomain: {type: string}  # this and the next three are for mutators
  hostname: {type: string}
  nodeName: {type: string}
  priorityClassName: {type: string}
  note: {type: string, nullable: true}
  limit: {type: integer, nullable: true, default: 5}
  tags: {type: object, additionalProperties: {type: string}}
  hosts: {type: array, items: {type: string}, x-kubernetes-list-type: set}
  free: {type: object, x-kubernetes-preserve-unknown-fields: true}
  retry:
    type: object
    default: {}
    properties: {times: {type: integer, default: 3}, pause: {type: string}}
  source:
    type: object
    oneOf: [{required: [git]}, {required: [bucket]}]
    properties:
      git:
        type: object
        properties: {path: {type: string}, branch: {type: string, default: main}}
      bucket:
        type: object
        properties: {name: {type: string}, region: {type: string, default: here}}
  ports:
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [port, protocol]
    items:
      type: object
      required: [port]
      properties:
        port: {type: integer}
        protocol: {type: string, default: TCP}
        share: {type: integer, default: 1}
"""


def definition(group):
    schema = {"type": "object", "properties": {"spec": yaml.safe_load(_SPEC)}}
    return manifests.crd(group, "Gadget", schema, versions=("v1", "v2"))


def gadget(pick, place):
    port = {"port": 80} | pick.fields("port ", protocol=("TCP", "UDP"), share=(1, 2, None))
    spec = {
        "ports": pick.items("ports", port, {"port": 81}, {"port": 80, "protocol": "SCTP"}, weight=2),
        "hosts": pick.items("hosts", "a", "b", "c"),
        "tags": pick.map("tags", {"a": pick("tag", "1", "", None)}, {"b": "2"}, weight=2),
        "tier": pick.optional("tier", "basic", "gold", weight=0.5),
        **pick.fields(
            weight=2,
            size=(1, 2, None),
            note=("a", "", None),
            limit=(5, 6, None),
            retry=({}, {"times": 3}, {"times": 1, "pause": "1s"}, {"pause": "1s"}, {"pause": None}),
            source=(
                {"git": {"path": "a"}},
                {"git": {"path": "a", "branch": "next"}},
                {"git": {}},
                {"bucket": {"name": "a"}},
                {"bucket": {}, "git": None},
            ),
            free=({"a": {"b": 1}}, {"a": {}}, {"a": [1]}, {"a": "text"}, {"a": None}, {}),
        ),
    }
    version = pick("version", "v1", "v2", weight=2)
    return {"apiVersion": f"{place.group}/{version}", "spec": pick("spec", spec, {}, ABSENT, weight=0.5)}
