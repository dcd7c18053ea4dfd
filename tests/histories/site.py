"""Where one run of histories takes place: its namespaces, and the plain requests that the oracle needs."""

from concurrent.futures import ThreadPoolExecutor

import urllib3

from applygate.sandbox import api
from tests.histories.drawing import KINDS, LABEL
from tests.histories.recipes import custom, pods
from tests.support import manifests
from tests.support.waiting import until


class Site:
    """A context manager. On exit it deletes the objects that could get in a later run's way."""

    def __init__(self, space):
        self.space, self.name, self.group, self.url = space, space.name, space.group, space.plane.server
        self.namespaces = {"main": space.name, "apart": f"{space.name}-apart"}
        self._shared = set()  # the collections of cluster-scoped objects, and of Services for their ports

    def __enter__(self):
        self.space.apply(manifests.obj("v1", "Namespace", self.namespaces["apart"]))
        for account in ("default", pods.ACCOUNT):
            self.space.apply(manifests.obj("v1", "ServiceAccount", account))
        self.space.apply(custom.definition(self.group))
        for version in ("v1", "v2"):
            gadget = manifests.obj(f"{self.group}/{version}", "Gadget", "any")
            until(lambda gadget=gadget: self.create_dry(gadget))
        return self

    def __exit__(self, *_):
        self.space.clear()
        for path in self._shared:
            self.space.api.request("DELETE", f"{path}?labelSelector={LABEL}%3D{self.name}")

    def each(self, work, items):
        """Do the work for every item, a few at a time, and give the results in order."""
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(work, items))

    def read(self, manifest):
        """The live object for the oracle to judge, or None."""
        return self.space.get(manifest)

    def create_dry(self, manifest):
        """The object that a plain create would give, or None if the server finds the manifest invalid."""
        path = self.space.path(manifest, collection=True)
        if manifest["kind"] == "Service" or KINDS[manifest["kind"]].home == "cluster":
            self._shared.add(path)
        return self._try("POST", path, manifest)

    def put_dry(self, body):
        """The object that a PUT would leave, or None if the server finds the change invalid."""

        def attempt():
            version = self.space.get(body)["metadata"]["resourceVersion"]
            sent = body | {"metadata": body["metadata"] | {"resourceVersion": version}}
            try:
                return [self._try("PUT", self.space.path(body), sent)]
            except urllib3.exceptions.ProtocolError:
                if body["kind"] != "Service":
                    raise
                return [None]  # a single-stack server panics at a PUT that asks it for a second IP family
            except api.StatusError as refusal:
                if refusal.code != 409:  # which means that a controller wrote in between
                    raise
                return None

        return until(attempt)[0]

    def _try(self, method, path, body):
        try:
            return self.space.api.request(method, f"{path}?dryRun=All&fieldValidation=Strict", body)
        except api.StatusError as refusal:
            if refusal.code != 422:  # anything else is a fault in a recipe or in the site
                raise
            return None
