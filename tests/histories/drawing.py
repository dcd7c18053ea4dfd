"""Draws histories: series of valid manifests for one object, each a few choices away from the last."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

from tests.histories.choices import Picker, Place, without_absent
from tests.histories.recipes import cluster, custom, network, settings, workloads

LABEL = "example.com/histories"  # on every object, with the name of the run that made it
_ATTEMPTS = 200


class Kind(NamedTuple):
    recipe: Callable
    count: int  # of histories for each seed
    home: str = "main"  # "apart" is a second namespace, for what would limit the others. "cluster" is none


KINDS = {
    "Deployment": Kind(workloads.deployment, 30),
    "StatefulSet": Kind(workloads.stateful_set, 16),
    "DaemonSet": Kind(workloads.daemon_set, 12),
    "ReplicaSet": Kind(workloads.replica_set, 6),
    "Job": Kind(workloads.job, 14),
    "CronJob": Kind(workloads.cron_job, 12),
    "Pod": Kind(workloads.pod, 10),
    "HorizontalPodAutoscaler": Kind(workloads.autoscaler, 14),
    "PodDisruptionBudget": Kind(workloads.disruption_budget, 5),
    "Service": Kind(network.service, 36),
    "Ingress": Kind(network.ingress, 5),
    "NetworkPolicy": Kind(network.network_policy, 10),
    "ConfigMap": Kind(settings.config_map, 5),
    "Secret": Kind(settings.secret, 6),
    "ServiceAccount": Kind(settings.service_account, 5),
    "PersistentVolumeClaim": Kind(settings.claim, 5),
    "LimitRange": Kind(settings.limit_range, 5, "apart"),
    "ResourceQuota": Kind(settings.quota, 4, "apart"),
    "Role": Kind(settings.role, 3),
    "RoleBinding": Kind(settings.role_binding, 5),
    "StorageClass": Kind(cluster.storage_class, 4, "cluster"),
    "PriorityClass": Kind(cluster.priority_class, 3, "cluster"),
    "ValidatingWebhookConfiguration": Kind(cluster.validating_webhooks, 3, "cluster"),
    "MutatingWebhookConfiguration": Kind(cluster.mutating_webhooks, 3, "cluster"),
    "CustomResourceDefinition": Kind(cluster.definition, 5, "cluster"),
    "Gadget": Kind(custom.gadget, 24),
}


class Step(NamedTuple):
    """One manifest of a history."""

    manifest: dict
    fresh: dict  # the object that a plain create of it gives
    choices: dict  # from which `build` makes the manifest again


def build(site, kind, number, pick):
    """The manifest of one object of the site, with the choices that `pick` makes."""
    recipe, _, home = KINDS[kind]
    name = f"{site.name if home == 'cluster' else kind.lower()}-{number}"
    body = recipe(pick, Place(name, number, site.group, site.url))
    own = body.pop("metadata", {})
    metadata = {
        "name": own.get("name", name),
        **({} if home == "cluster" else {"namespace": site.namespaces[home]}),
        "labels": {LABEL: site.name} | pick("labels", {}, {"team": "a"}, {"team": ""}, weight=0.2),
        "annotations": {"applygate.dev/health": "Skip"} | own.get("annotations", {}),
    }
    return without_absent({"apiVersion": body["apiVersion"], "kind": kind, "metadata": metadata} | body)


def history(site, seed, kind, number, length):
    """Draw `length` steps. The object must not exist yet, since a dry run of its creation judges each."""
    dice = random.Random(f"{seed} {kind} {number}")
    boldness = dice.choice((0.1, 0.25, 0.5))

    def draw(choices, unlike=None):
        for _ in range(_ATTEMPTS):
            pick = Picker(choices(), dice, boldness)
            manifest = build(site, kind, number, pick)
            if manifest != unlike and (fresh := site.create_dry(manifest)):
                return pick, Step(manifest, fresh, pick.taken)
        raise AssertionError(f"the server refused {_ATTEMPTS} draws of a {kind}, such as {manifest}")

    def after(pick, step):
        return draw(lambda: pick.vary(dice.choice((1, 1, 1, 1, 2, 2, 2, 3, 3, 8))), step.manifest)

    drawn = [draw(dict)]
    drawn.append(after(*drawn[0]))
    if dice.random() < 0.5:  # varying mostly sets a field, and removing one matters as much
        drawn.reverse()
    while len(drawn) < length:
        drawn.append(after(*drawn[-1]))
    return [step for _, step in drawn]


def histories(site, seed, length, share=1):
    """That share of a seed's histories of each kind. A longer one begins with the steps of a shorter one."""
    objects = [(kind, n) for kind, each in KINDS.items() for n in range(math.ceil(each.count * share))]
    return site.each(lambda which: history(site, seed, *which, length), objects)
