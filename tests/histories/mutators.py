"""Mutating webhooks and admission policies that fill in fields which no recipe has."""

import contextlib
import copy
import itertools
from typing import NamedTuple

from applygate.model.objects import dig
from tests.histories.site import Site
from tests.support import manifests
from tests.support.waiting import until
from tests.support.webhook import Webhook

DEFAULT = "example.com/default"  # the namespace's annotation that holds the default of the moment
_POD = ("spec", "template", "spec")
# For each resource, the map whose fields are filled in. Jobs and Pods are not here: theirs are immutable.
PLACES = {
    "deployments": _POD,
    "statefulsets": _POD,
    "daemonsets": _POD,
    "replicasets": _POD,
    "cronjobs": ("spec", "jobTemplate", *_POD),
    "gadgets": ("spec",),
    "configmaps": ("metadata", "annotations"),
    "secrets": ("metadata", "annotations"),
    "services": ("metadata", "labels"),
    "horizontalpodautoscalers": ("metadata", "labels"),
}


class Mutator(NamedTuple):
    """Fills in one field where it is absent, with the default of the moment or with the object's name."""

    field: str
    operations: tuple
    by_name: bool = False


MUTATORS = (
    Mutator("subdomain", ("CREATE", "UPDATE")),
    Mutator("priorityClassName", ("CREATE",)),
    Mutator("nodeName", ("UPDATE",)),
    Mutator("hostname", ("CREATE",), by_name=True),
)


def place_of(body):
    return PLACES.get(f"{body['kind'].lower()}s")


def filled_in(body):
    """The mutators' values in an object."""
    holder = (body and place_of(body) and dig(body, *place_of(body))) or {}
    return {each.field: holder[each.field] for each in MUTATORS if each.field in holder}


def _with_values(body, values):
    """A copy of an object that has these values of the mutators, and no others."""
    body = copy.deepcopy(body)
    if body and place_of(body) and (holder := dig(body, *place_of(body))) is not None:
        for each in MUTATORS:
            holder.pop(each.field, None)
        holder.update(values)
    return body


class MutatedSite(Site):
    """A site whose oracle does not see the mutators' values. `keeping_values` checks those instead."""

    def __init__(self, space):
        super().__init__(space)
        self.default, self.lost, self.kept = None, [], set()
        self._defaults = (f"default-{number}" for number in itertools.count())
        self._move_default()

    def read(self, manifest):
        return _with_values(super().read(manifest), {})

    def put_dry(self, body):
        return _with_values(super().put_dry(_with_values(body, filled_in(self.space.get(body)))), {})

    def keeping_values(self, apply):
        """Wrap a tool, so that the default moves before each step. `lost` names each value that changes."""

        def checked(bodies):
            self._move_default()
            before = self.each(self.space.get, bodies)
            refusals = apply(bodies)
            for body, old, new in zip(bodies, before, self.each(self.space.get, bodies), strict=True):
                for field, value in filled_in(old).items():
                    if filled_in(new).get(field) == value:
                        self.kept.add(field)
                    elif dig(body, *place_of(body)) is not None:  # or the manifest has dropped the parent
                        self.lost.append(f"{body['metadata']['name']} lost {field} {value}: {body}")
            return refusals

        return checked

    def await_mutators(self):
        """Wait until every mutator is in force."""
        canary = manifests.config_map("canary", notes={"any": "thing"})
        path = f"{self.space.path(canary, collection=True)}?dryRun=All"
        until(lambda: len(filled_in(self.space.api.request("POST", path, canary))) == len(MUTATORS) - 1)
        self.space.apply(canary)
        until(lambda: len(filled_in(self.space.annotate(canary, "any", "other"))) == len(MUTATORS))

    def _move_default(self):
        self.default = next(self._defaults)
        self.space.annotate(manifests.obj("v1", "Namespace", self.name), DEFAULT, self.default)


@contextlib.contextmanager
def webhook(site):
    """Run the mutators as one webhook."""

    def mutate(request):
        body, place = request["object"], PLACES[request["resource"]["resource"]]
        if dig(body, *place) is None:
            return None
        return [
            {
                "op": "add",
                "path": "/".join(("", *place, each.field)),
                "value": request["name"] if each.by_name else site.default,
            }
            for each in MUTATORS
            if request["operation"] in each.operations and each.field not in filled_in(body)
        ]

    with Webhook(site.space.plane, mutate) as running:
        configuration = site.space.apply(running.configuration(site.space, PLACES, "Mutating"))
        site.await_mutators()
        yield
        site.space.delete(configuration)


@contextlib.contextmanager
def policies(site, api_version):
    """Run the mutators as MutatingAdmissionPolicies, one for each place."""
    bodies = []
    # The policy for ConfigMaps comes last, since the wait for it stands for them all.
    for number, place in enumerate(sorted(set(PLACES.values()), reverse=True)):
        name = f"{site.name}-{number}"
        rule = {
            "apiGroups": ["*"],
            "apiVersions": ["*"],
            "resources": [resource for resource, each in PLACES.items() if each == place],
            "operations": ["CREATE", "UPDATE"],
        }
        namespace = {"matchLabels": {"kubernetes.io/metadata.name": site.name}}
        spec = {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": namespace},
            "reinvocationPolicy": "Never",
            "mutations": [_mutation(each, place) for each in MUTATORS],
        }
        bodies.append(manifests.obj(api_version, "MutatingAdmissionPolicy", name, spec=spec))
        bodies.append(
            manifests.obj(api_version, "MutatingAdmissionPolicyBinding", name, spec={"policyName": name})
        )
    for body in bodies:
        site.space.apply(body)
    site.await_mutators()
    yield
    for body in bodies:
        site.space.delete(body)


def _mutation(mutator, place):
    holder = ".".join(("object", *place))
    is_due = (
        f"request.operation in {list(mutator.operations)} && has({holder}) && !has({holder}.{mutator.field})"
    )
    value = "request.name" if mutator.by_name else f"namespaceObject.metadata.annotations['{DEFAULT}']"
    patch = f"JSONPatch{{op: 'add', path: '/{'/'.join(place)}/{mutator.field}', value: {value}}}"
    return {"patchType": "JSONPatch", "jsonPatch": {"expression": f"{is_due} ? [{patch}] : []"}}
