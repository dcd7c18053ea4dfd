"""A probe's requests: reading and watching its target, and turning a failed read into a verdict."""

from collections.abc import Callable

from applygate.checks import visibility
from applygate.checks.evaluate import Verdict
from applygate.kube import access, kind_index, watches
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import names, objects, selectors
from applygate.model.backoff import Backoff
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.probes import endpoints, kind_info, set_view
from applygate.probes.question import ProbeSpec
from applygate.probes.snapshots import SnapshotKey
from applygate.probes.tools import ProbeTools

_QUIET_FAILURES = 4  # a server error is reported only after this many reads in a row have failed
_RETRY = Backoff(0.5, 15.0)


class Reader:
    """Reads the target of one probe, and subscribes to the shared watches on its objects and its kind."""

    def __init__(
        self,
        tools: ProbeTools,
        account: access.Account,
        question: ProbeSpec,
        on_kind_change: Callable[[], None],
    ) -> None:
        self._tools = tools
        self._account = account
        self._question = question
        self._on_kind_change = on_kind_change
        self.group, _ = objects.split_api_version(question.api_version)
        # A gate without serviceAccountName reads with the operator's permissions, so it is shown less.
        self.as_operator = account.user is None and account.confined is not None
        kind = self.group, question.kind
        self.sees_part = self.as_operator and kind == (names.GROUP, names.SET_KIND)
        # Whether the checks may read only status and some metadata. Sets and Secrets have their own rules.
        self.is_restricted = self.as_operator and not (
            kind in visibility.VIEWABLE_KINDS or kind == objects.SECRET or self.sees_part
        )
        self.resource: Resource | None = None  # None while the kind is not known to be served
        self.subscription: watches.Subscription | None = None
        self.failures = 0  # reads that have failed in a row; the caller resets it
        self.known: Json | None = None  # the named object, if the next fetch need not read it
        tools.cluster.catalog.listen(self.group, on_kind_change)

    def close(self) -> None:
        """Stop listening for changes to the kind."""
        self._tools.cluster.catalog.unlisten(self.group, self._on_kind_change)
        self._tools.cluster.catalog.index.unlisten(self._on_kind_change)

    async def resolve(self) -> bool:
        """Look the kind up, and return whether `resource` has changed."""
        catalog = self._tools.cluster.catalog
        before = self.resource
        self.resource = await catalog.resolve(self._question.api_version, self._question.kind)
        if self.resource:
            catalog.index.unlisten(self._on_kind_change)
        return self.resource != before

    async def kind_not_found(self) -> Verdict:
        """Return the verdict for a kind that is not served, with what may have been meant."""
        asked = self._question
        index = self._tools.cluster.catalog.index
        index.listen(self._on_kind_change)
        message = kind_info.explain(asked.api_version, asked.kind, await index.kinds())
        return Verdict("Pending", Reason.KIND_NOT_FOUND, message)

    def subscribe(
        self, resource: Resource, metadata_only: bool, listener: watches.Listener
    ) -> watches.Subscription:
        """Subscribe to the target's events. The watch starts only after a read has been allowed."""
        cluster = self._tools.cluster
        asked = self._question
        scope = cluster.scope(self._account, resource, self._namespace(resource), metadata_only=metadata_only)
        scope = scope._replace(selector=asked.label_query, field_selector=asked.field_query)
        self.subscription = cluster.watches.subscribe(scope, asked.name, listener)
        return self.subscription

    def unsubscribe(self) -> None:
        if self.subscription:
            self.subscription.close()
        self.subscription = None

    def selects(self, body: Json) -> bool:
        """Return whether an object has the labels that the target asks for."""
        return selectors.matches(self._question.selector or {}, objects.labels(body))

    async def fetch(self, resource: Resource, metadata_only: bool, may_share: bool) -> tuple[list[Json], int]:
        """Return the matching objects and the read's resourceVersion: 0 if a named object is absent.

        With `may_share`, the answer may come from a snapshot that several probes share.
        """
        bodies: list[Json] = []
        if name := self._question.name:
            body = self.known or await self._get(resource, name, metadata_only, may_share)
            self.known = None
            version = objects.resource_version(body) if body else 0
            if body and self.selects(body):
                bodies.append(body)
        else:
            version = 0
            async for page in self._account.pages(
                resource, self._namespace(resource), self._query(), metadata_only
            ):
                bodies += page["items"]
                version = objects.resource_version(page)
        if self.subscription:
            self.subscription.start()
        return list(map(self.visible, bodies)), version

    def visible(self, body: Json) -> Json:
        """Return the part of an object that the checks may see."""
        return set_view.of(body) if self.sees_part else body

    def verdict_for(self, error: ApiError, now: float) -> Verdict | None:
        """Turn a failed read into a verdict that is retried with backoff, or None if it may be transient."""
        self.failures += 1
        refused = error.code in (400, 403, 404, 405, 422)
        if not refused and (error.code in (0, 401) or self.failures < _QUIET_FAILURES):
            return None
        again = now + _RETRY.pause(self.failures)
        message = error.message
        if error.code == 403:
            if (resource := self.resource) and not isinstance(error, endpoints.Forbidden):
                verb = "get" if self._question.name else "list"
                message = access.explain_forbidden(
                    self._account, error, verb, resource, self._namespace(resource)
                )
            return Verdict("Failed", Reason.FORBIDDEN, message, recheck_at=again)
        if error.code == 400 and (self._question.label_query or self._question.field_query):
            message = f"the server refuses the selector: {message}"
        if refused and error.code != 404:
            return Verdict("Failed", Reason.INVALID_CHECK, message, recheck_at=again)
        unserved = error.code == 404 or self.resource is None
        return Verdict(
            "Pending", Reason.KIND_NOT_FOUND if unserved else Reason.UNAVAILABLE, message, recheck_at=again
        )

    async def _get(self, resource: Resource, name: str, metadata_only: bool, may_share: bool) -> Json | None:
        namespace = self._namespace(resource)
        if may_share:
            key = SnapshotKey(self._account, resource, namespace, metadata_only)
            if (known := await self._tools.snapshots.find(self._tools.cluster, key, name)) is not None:
                return known[0] if known else None
        try:
            return await self._account.get_strictly(resource, namespace, name, metadata_only)
        except ApiError as error:
            # If only this API version is no longer served, the object may still exist in another.
            if error.code != 404 or await kind_index.served_version(self._account.client, resource):
                raise
            return None

    def _query(self) -> dict[str, str]:
        asked = self._question
        labels = ",".join(filter(None, (selectors.query(asked.selector or {}), asked.label_query)))
        query = {"labelSelector": labels}
        if asked.field_query:
            query["fieldSelector"] = asked.field_query
        return query

    def _namespace(self, resource: Resource) -> str:
        return self._question.namespace if resource.namespaced else ""
