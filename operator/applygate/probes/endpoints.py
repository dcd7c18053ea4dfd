"""Gives a Service the condition Ready, which Kubernetes does not: it is True while an endpoint is ready."""

from collections.abc import Callable, Iterable, Sequence

from applygate.checks import expression, status
from applygate.kube import access, watches
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import objects
from applygate.model.objects import Json, dig
from applygate.probes.question import ProbeSpec

_SLICES = Resource("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices", True)
_SERVICE_LABEL = "kubernetes.io/service-name"
_Service = tuple[str, str]  # namespace and name


class Forbidden(ApiError):
    """The EndpointSlices may not be listed. The message already says what to grant."""


def is_asked(question: ProbeSpec, checks: Iterable[expression.Check | None]) -> bool:
    """Return whether one of these checks is on the Ready condition of a Service."""
    return (question.api_version, question.kind) == ("v1", "Service") and any(
        isinstance(check, expression.Condition) and check.type.casefold() == "ready" for check in checks
    )


class Endpoints:
    """Follows the EndpointSlices of the Services that one probe has read."""

    def __init__(
        self, cluster: Cluster, account: access.Account, question: ProbeSpec, on_change: Callable[[], None]
    ) -> None:
        """`on_change` is called when a Service may have gained its first ready endpoint, or lost its last."""
        self._cluster = cluster
        self._account = account
        self._question = question
        self._on_change = on_change
        self._ready_slices: dict[_Service, set[str]] = {}  # the names of the slices with a ready endpoint
        self._subscription: watches.Subscription | None = None
        self._touched: set[_Service] | None = None  # the Services that had an event during a read
        self.has_flipped = False  # an event has changed a Service's condition; the caller resets this

    async def read(self, services: Sequence[Json]) -> None:
        """List the EndpointSlices of these Services, and watch them from now on."""
        asked = self._question
        if not services:
            return
        if self._subscription is None:
            scope = self._cluster.scope(self._account, _SLICES, asked.namespace)
            self._subscription = self._cluster.watches.subscribe(scope, None, self._on_event)
        query = {"labelSelector": f"{_SERVICE_LABEL}={asked.name}" if asked.name else _SERVICE_LABEL}
        touched: set[_Service] = set()
        self._touched = touched
        try:
            slices = await self._account.list(_SLICES, asked.namespace, query)
        except ApiError as error:
            if error.code != 403:
                raise
            advice = access.explain_forbidden(
                self._account, error, "list and watch", _SLICES, asked.namespace
            )
            raise Forbidden(403, advice) from None
        finally:
            self._touched = None
        self._ready_slices = {_name_of(service): set() for service in services}
        for each in slices:
            self._take(each)
        self._subscription.start()
        if touched & self._ready_slices.keys():  # the list may be older than those events
            self._on_change()

    def with_condition(self, service: Json) -> Json:
        """Copy a Service, with its Ready condition as of the last read or event."""
        ready = {"type": "Ready", "status": "True"}
        if dig(service, "spec", "type") != "ExternalName" and not self._ready_slices.get(_name_of(service)):
            ready |= {"status": "False", "message": "the Service has no ready endpoint"}
        conditions = [ready, *status.conditions(service)]
        return service | {"status": (service.get("status") or {}) | {"conditions": conditions}}

    def close(self) -> None:
        if self._subscription:
            self._subscription.close()
        self._subscription = None

    def _take(self, slice_: Json, deleted: bool = False) -> bool:
        """Record a version of a slice, and return whether that changes its Service's condition."""
        if (ready := self._ready_slices.get(_service_of(slice_))) is None:
            return False
        was_ready = bool(ready)
        # Kubernetes reads an absent `ready` as true.
        states = (dig(each, "conditions", "ready") for each in status.entries(slice_, "endpoints"))
        if not deleted and any(state is not False for state in states):
            ready.add(slice_["metadata"]["name"])
        else:
            ready.discard(slice_["metadata"]["name"])
        return was_ready != bool(ready)

    def _on_event(self, type_: str, body: Json) -> None:
        if type_ == watches.SYNC:
            self._on_change()
        elif self._touched is not None:
            self._touched.add(_service_of(body))
        elif self._take(body, deleted=type_ == "DELETED"):
            self.has_flipped = True
            self._on_change()


def _name_of(service: Json) -> _Service:
    return service["metadata"]["namespace"], service["metadata"]["name"]


def _service_of(slice_: Json) -> _Service:
    return slice_["metadata"]["namespace"], objects.labels(slice_).get(_SERVICE_LABEL, "")
