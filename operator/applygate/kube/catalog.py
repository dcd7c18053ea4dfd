"""Cache API discovery and OpenAPI: the kinds that the server serves, and their schemas.

Each group and version is requested separately, so an aggregated API that is down affects only its own kinds.
A response is cached until a CRD or an APIService of its group changes.
"""

import asyncio
import functools
import math
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from applygate.checks import status
from applygate.checks.health import StatusSigns
from applygate.kube import resources, watches
from applygate.kube.access import Account
from applygate.kube.client import Client
from applygate.kube.errors import ApiError
from applygate.kube.kind_index import KindIndex
from applygate.kube.resources import Resource
from applygate.kube.stream import Scope
from applygate.model.objects import Json, dig, split_api_version
from applygate.schema import document as documents

T = TypeVar("T")
# Discovery and /openapi/v3 lag behind a CRD by a second or two, so after a change the cache is invalidated
# again at each of these delays.
_REPEAT_DELAYS = (0.0, 0.1, 0.5, 1.5, 3.0, 8.0)
_SETTLE_SECONDS = 2.9
_MISS_SECONDS = 1.0
LAG_SECONDS = 10.0  # how long one of several API servers may go on with an old CRD or admission policy
_READS_STATUS = re.compile(r"\.status\b\.?(\w*)")


class Catalog:
    """A cache of discovery and OpenAPI, which tells listeners when a group may have changed.

    Where a method takes `max_age`, a response older than that many seconds is fetched again.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self.index = KindIndex(client)  # the kinds of all groups at once
        # When each request was sent, and its task. A key starts with an API group or a CRD's name.
        self._cache: dict[tuple[str, ...], tuple[float, asyncio.Task[Any]]] = {}
        self._listeners: dict[str, set[Callable[[], None]]] = {}  # by group
        # When each group last changed, until its last repeated invalidation.
        self._changed_at: dict[str, float] = {}
        self._updated_at: dict[str, float] = {}  # when each CRD was last updated, by its name

    def follow(self, shared: watches.Watches) -> None:
        """Start watching CRDs and APIServices, so that a change to one invalidates its group's cache."""
        for resource in (resources.CRDS, resources.API_SERVICES):
            shared.subscribe(Scope(resource, metadata_only=True), None, self._on_event).start()

    def forget(self) -> None:
        """Empty the cache, and call all listeners."""
        self.index.note_change()
        for group in {key[0] for key in self._cache} | self._listeners.keys():
            self._invalidate(group)

    def listen(self, group: str, listener: Callable[[], None]) -> None:
        """Call `listener` whenever the group's kinds or schemas may have changed."""
        self._listeners.setdefault(group, set()).add(listener)

    def unlisten(self, group: str, listener: Callable[[], None]) -> None:
        listeners = self._listeners.get(group, set())
        listeners.discard(listener)
        if not listeners:
            self._listeners.pop(group, None)

    def is_settling(self, group: str) -> bool:
        """Return whether a CRD of the group changed so recently that its published schema may be old."""
        return group in self._changed_at and time.monotonic() - self._changed_at[group] < _SETTLE_SECONDS

    def note_crd_update(self, name: str) -> None:
        """Record that an existing CRD has been updated."""
        self._updated_at[name] = time.monotonic()

    def has_recent_crd_update(self, resource: Resource) -> bool:
        """Return whether a kind's CRD was updated so recently that a server may still use the old one."""
        return time.monotonic() < self._updated_at.get(resource.full_name, -math.inf) + LAG_SECONDS

    async def resolve(self, api_version: str, kind: str) -> Resource | None:
        """Look up a kind in one version, or return None if it is not served there.

        Before None is returned, discovery is fetched again if it is more than a second old.
        """
        group, version = split_api_version(api_version)
        known = await self.kinds(group, version)
        return known.get(kind) or (await self.kinds(group, version, _MISS_SECONDS)).get(kind)

    async def resolve_any(self, api_version: str, kind: str) -> Resource | None:
        """Look up a kind in this version, or else in any other that its group serves.

        An object still exists after the version in which it was applied is no longer served.
        """
        if resource := await self.resolve(api_version, kind):
            return resource
        group, _ = split_api_version(api_version)
        fetch = functools.partial(self._get, f"/apis/{resources.segment(group)}")
        served = await self._cached((group, "versions"), fetch, _MISS_SECONDS) if group else {}
        for each in served.get("versions") or ():
            if resource := await self.resolve(each["groupVersion"], kind):
                return resource
        return None

    async def kinds(self, group: str, version: str, max_age: float | None = None) -> dict[str, Resource]:
        """Return the kinds of a group and version by name. There are none if it is not served."""

        async def fetch() -> dict[str, Resource]:
            served = await self._get(resources.prefix(group, version))
            return {
                each["kind"]: Resource(group, version, each["kind"], each["name"], each["namespaced"])
                for each in served.get("resources") or ()
                if "/" not in each["name"]
            }

        return await self._cached((group, "kinds", version), fetch, max_age)

    async def all_kinds(
        self, on_failure: Callable[[ApiError], None] = lambda error: None, only: str | None = None
    ) -> list[Resource]:
        """List each served kind once, in its preferred version. With `only`, list the kinds of that group.

        A group whose discovery fails is left out, and `on_failure` is called with the error.
        """
        found: dict[tuple[str, str], Resource] = {}
        groups = (await self._get("/apis")).get("groups") or ()
        for api_version in ["v1", *(each["groupVersion"] for group in groups for each in group["versions"])]:
            group, version = split_api_version(api_version)
            try:
                if only in (None, group):
                    for resource in (await self.kinds(group, version)).values():
                        found.setdefault(resource.group_kind, resource)
            except ApiError as error:
                if error.code == 0:
                    raise
                on_failure(ApiError(error.code, f"{api_version}: {error.message}"))
        return list(found.values())

    async def document(self, api_version: str, max_age: float | None = None) -> Json:
        """Return the OpenAPI v3 schemas of a group and version, without descriptions. There may be none."""
        group, version = split_api_version(api_version)

        async def fetch() -> Json:
            whole = await self._get("/openapi/v3" + resources.prefix(group, version))
            return {"components": _without_descriptions(whole.get("components") or {})}

        return await self._cached((group, "document", version), fetch, max_age)

    async def schema(self, resource: Resource, max_age: float | None = None) -> documents.Schema | None:
        """Return the schema of one kind, or None if the server publishes none."""
        whole = await self.document(resource.api_version, max_age)
        return documents.find(whole, resource.api_version, resource.kind)

    async def status_signs(self, resource: Resource) -> StatusSigns:
        """Read from a kind's CRD whether its objects will get a status. A built-in kind has no such signs.

        This reads the CRD itself, which unlike the published schema is never out of date.
        """

        async def fetch() -> StatusSigns:
            crd = await Account(self._client).get(resources.CRDS, "", resource.full_name)
            versions = dig(crd, "spec", "versions") or ()
            served: Json = next((each for each in versions if each["name"] == resource.version), {})
            declared = dig(served, "schema", "openAPIV3Schema", "properties", "status", "properties") or ()
            paths = (column["jsonPath"] for column in served.get("additionalPrinterColumns") or ())
            printed = [found[1] for found in map(_READS_STATUS.match, paths) if found]
            verdict = any(name in status.VERDICT_FIELDS for name in (*declared, *printed))
            return StatusSigns(verdict, bool(printed))

        # Keyed by the CRD's name, so that a change to another CRD of the group does not refetch a huge one.
        key = (resource.full_name, "status", resource.version)
        return await self._cached(key, fetch, None) if "." in resource.group else StatusSigns()

    async def _get(self, path: str) -> Json:
        """Read a path without impersonation. A 404 gives an empty map."""
        try:
            return (await self._client.request("GET", path)).body
        except ApiError as error:
            if error.code == 404:
                return {}
            raise

    async def _cached(
        self, key: tuple[str, ...], fetch: Callable[[], Awaitable[T]], max_age: float | None
    ) -> T:
        """Return the cached response, or fetch it.

        Concurrent callers share one request. A failure is cached only for a moment.
        """
        sent_at, task = self._cache.get(key, (0.0, None))
        if task and task.done() and (task.cancelled() or task.exception()):
            max_age = _MISS_SECONDS / 4
        if task is None or (task.done() and max_age is not None and time.monotonic() - sent_at > max_age):
            task = asyncio.ensure_future(fetch())
            self._cache[key] = time.monotonic(), task
        return cast(T, task.result() if task.done() else await asyncio.shield(task))

    def _on_event(self, type_: str, body: Json) -> None:
        self.index.note_change()
        if type_ == watches.SYNC:
            self.forget()
            return
        self._invalidate(body["metadata"]["name"])
        if type_ == "MODIFIED" and body["metadata"].get("generation", 1) > 1:
            self.note_crd_update(body["metadata"]["name"])
        group = body["metadata"]["name"].partition(".")[2]
        self._changed_at[group] = moment = time.monotonic()
        for delay in _REPEAT_DELAYS:
            asyncio.get_running_loop().call_later(
                delay, self._invalidate_again, group, moment, delay == _REPEAT_DELAYS[-1]
            )

    def _invalidate_again(self, group: str, moment: float, last: bool) -> None:
        if self._changed_at.get(group) == moment:  # otherwise a later change has its own repeats
            if last:
                del self._changed_at[group]
            self._invalidate(group)

    def _invalidate(self, group: str) -> None:
        """Drop the cached responses of a group, or of the CRD of that name, and call its listeners."""
        self._cache = {key: answer for key, answer in self._cache.items() if key[0] != group}
        for listener in tuple(self._listeners.get(group, ())):
            listener()


def _without_descriptions(node: Any) -> Any:
    """Copy a schema without its descriptions, which are four fifths of a document.

    A property that is named `description` is a map, and stays.
    """
    if isinstance(node, dict):
        kept = (item for item in node.items() if item[0] != "description" or not isinstance(item[1], str))
        return {key: _without_descriptions(value) for key, value in kept}
    return node
