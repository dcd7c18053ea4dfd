"""Read and write objects as a given user or service account.

Every request for a tenant's object goes through an Account, which impersonates the tenant and checks the
namespace.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from applygate.kube.client import (
    ACCESS_REVIEWS,
    APPLY_PATCH,
    JSON,
    MERGE_PATCH,
    METADATA,
    METADATA_LIST,
    Client,
    Reply,
)
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, names, objects
from applygate.model.objects import Json

_PAGE_SIZE = "500"


@dataclass(frozen=True, slots=True)
class WriteOptions:
    """How objects are written. Only kubectl's flags on a command without --set change these."""

    validation: str = "Strict"  # what the server does about an unknown field
    server_side_manager: str | None = None  # the field manager of --server-side
    force_conflicts: bool = True
    grace_seconds: int | None = None  # of a deletion; None for the object's own


USUAL_WRITES = WriteOptions()


@dataclass(frozen=True, slots=True)
class Account:
    """Read and write objects as one identity. Each method raises ApiError if its request fails.

    In every method, `metadata_only` asks for a response with only metadata, and `dry` makes a
    write a dry run.
    """

    client: Client
    user: str | None = None  # whom to impersonate; None for the credentials' own identity
    confined: str | None = None  # the only namespace that it may touch
    options: WriteOptions = USUAL_WRITES

    def check(self, resource: Resource, namespace: str) -> None:
        """Raise a 403 if the account is confined to a namespace, and the request would reach outside it."""
        if self.confined is None or (resource.namespaced and namespace == self.confined):
            return
        where = f"in namespace {namespace}" if resource.namespaced else "cluster-wide"
        raise ApiError(
            403,
            f"without serviceAccountName, only namespaced objects in {self.confined} are allowed. "
            f"Set spec.serviceAccountName, and grant that account {resource.full_name} {where}",
            "Confined",
        )

    async def get(
        self, resource: Resource, namespace: str, name: str, metadata_only: bool = False
    ) -> Json | None:
        """Read one object, or return None if it does not exist or its kind is not served."""
        try:
            reply = await self._send("GET", resource, namespace, name, {}, metadata_only=metadata_only)
        except ApiError as error:
            if error.code == 404:
                return None
            raise
        return reply.body

    async def get_strictly(
        self, resource: Resource, namespace: str, name: str, metadata_only: bool = False
    ) -> Json | None:
        """Read one object, or return None if the server says that this object does not exist.

        Any other 404 is raised, such as one from a proxy, or for an API version that is not served.
        """
        try:
            return (await self._send("GET", resource, namespace, name, {}, metadata_only=metadata_only)).body
        except ApiError as error:
            if error.reason == "NotFound" and "could not find the requested resource" not in error.message:
                return None
            raise

    async def pages(
        self, resource: Resource, namespace: str, params: dict[str, str], metadata_only: bool = False
    ) -> AsyncIterator[Json]:
        """Yield the pages of one consistent list. Each item has its apiVersion and kind."""
        self.check(resource, namespace)
        params = {"limit": _PAGE_SIZE} | params
        accept = METADATA_LIST if metadata_only else JSON
        while True:
            path = resource.path(namespace)
            page = (await self.client.request("GET", path, params, accept=accept, user=self.user)).body
            page["items"] = [resource.typed(item) for item in page.get("items") or ()]
            # An aggregated API may give no resourceVersion, or no metadata at all.
            page["metadata"] = {"resourceVersion": ""} | (page.get("metadata") or {})
            yield page
            params["continue"] = page["metadata"].get("continue")
            if not params["continue"]:
                return

    async def list(
        self, resource: Resource, namespace: str, params: dict[str, str], metadata_only: bool = False
    ) -> list[Json]:
        """Return all the items of one consistent list."""
        return [
            item
            async for page in self.pages(resource, namespace, params, metadata_only)
            for item in page["items"]
        ]

    async def apply(
        self, resource: Resource, body: Json, manager: str, dry: bool = False, metadata_only: bool = False
    ) -> Reply:
        """Server-side apply an object as the field manager `manager`."""
        force = "true" if self.options.force_conflicts else "false"
        # An apply rejects unknown fields anyway. Strict would only parse the body a second time.
        params = self._write_params(manager, dry) | {"force": force, "fieldValidation": "Ignore"}
        return await self._send(
            "PATCH",
            resource,
            *_namespace_and_name(body),
            params,
            body,
            APPLY_PATCH,
            metadata_only=metadata_only,
        )

    async def create(
        self, resource: Resource, body: Json, manager: str, dry: bool = False, metadata_only: bool = False
    ) -> Reply:
        """Create an object. The server answers 409 if an object of that name exists."""
        namespace, _ = _namespace_and_name(body)
        return await self._send(
            "POST",
            resource,
            namespace,
            None,
            self._write_params(manager, dry),
            body,
            metadata_only=metadata_only,
        )

    async def rewrite(
        self,
        resource: Resource,
        live: Json,
        target: Json,
        manager: str,
        dry: bool = False,
        managed: Sequence[Json] | None = None,
    ) -> Reply:
        """Turn the live object into `target` as a PUT would, but with only the permission to patch.

        The status is kept unless `target` has one. `managed` replaces the managedFields. The patch is
        conditional on the UID and the resourceVersion in `live`.
        """
        patch = fields.merge_patch(fields.authored(live), fields.authored(target))
        if "status" in target:
            patch |= fields.merge_patch({"status": live.get("status")}, {"status": target["status"]})
        metadata = patch.get("metadata", {}) | objects.preconditions(live)
        if managed is not None:
            metadata["managedFields"] = managed
        place = _namespace_and_name(live)
        params = self._write_params(manager, dry)
        return await self._send(
            "PATCH", resource, *place, params, patch | {"metadata": metadata}, MERGE_PATCH
        )

    async def patch_metadata(
        self, resource: Resource, live: Json, metadata: Json, metadata_only: bool = False, dry: bool = False
    ) -> Json:
        """Merge `metadata` into the object, on condition that it is still the version in `live`."""
        patch = {"metadata": metadata | objects.preconditions(live)}
        params = {"fieldManager": "applygate"}
        if dry:
            params["dryRun"] = "All"
        namespace, name = _namespace_and_name(live)
        reply = await self._send(
            "PATCH", resource, namespace, name, params, patch, MERGE_PATCH, metadata_only=metadata_only
        )
        return reply.body

    async def delete(self, resource: Resource, live: Json, propagation: str, dry: bool = False) -> Json:
        """Delete the object, on condition that it still has the UID and the resourceVersion in `live`.

        Return the terminating object, or a Status if it is gone.
        """
        options: Json = {"preconditions": objects.preconditions(live), "propagationPolicy": propagation}
        if dry:
            options["dryRun"] = ["All"]
        if self.options.grace_seconds is not None:
            options["gracePeriodSeconds"] = self.options.grace_seconds
        return (await self._send("DELETE", resource, *_namespace_and_name(live), {}, options)).body

    def _write_params(self, manager: str, dry: bool) -> dict[str, str]:
        params = {"fieldManager": manager, "fieldValidation": self.options.validation}
        return params | {"dryRun": "All"} if dry else params

    async def may(self, verb: str, resource: Resource, namespace: str, name: str) -> bool:
        """Return whether the account may use a verb on an object, by a SelfSubjectAccessReview.

        A confined account may do nothing outside its namespace.
        """
        if self.confined is not None and (not resource.namespaced or namespace != self.confined):
            return False
        attributes = {"group": resource.group, "resource": resource.plural, "namespace": namespace}
        review = {"spec": {"resourceAttributes": attributes | {"verb": verb, "name": name}}}
        reply = await self.client.request("POST", ACCESS_REVIEWS, body=review, user=self.user, fenced=False)
        return bool(reply.body["status"]["allowed"])

    async def _send(
        self,
        method: str,
        resource: Resource,
        namespace: str,
        name: str | None,
        params: dict[str, str],
        body: Json | None = None,
        content_type: str = JSON,
        metadata_only: bool = False,
    ) -> Reply:
        self.check(resource, namespace)
        reply = await self.client.request(
            method,
            resource.path(namespace, name),
            params,
            body=body,
            content_type=content_type,
            accept=METADATA if metadata_only else JSON,
            user=self.user,
        )
        if metadata_only:
            resource.typed(reply.body)
        return reply


def for_set(client: Client, namespace: str, service_account: str | None) -> Account:
    """Return the Account that a ManifestSet acts as.

    That is the set's service account, or else the default user, confined to the set's namespace.
    """
    if service_account:
        return Account(client, f"system:serviceaccount:{namespace}:{service_account}")
    return Account(client, names.DEFAULT_USER, namespace)


def for_reading(client: Client, namespace: str, service_account: str | None) -> Account:
    """Return the Account with which a WaitGate's object or a set's dependency is read.

    Without a service account it is the operator's own identity, confined to the namespace. That can read any
    kind there, whereas the default user's `edit` role covers few custom resources.
    """
    if service_account:
        return for_set(client, namespace, service_account)
    return Account(client, None, namespace)


def explain_forbidden(
    account: Account, error: ApiError, verbs: str, resource: Resource, namespace: str
) -> str:
    """Return the message of a 403, followed by what to grant where RBAC is the cause."""
    if " cannot impersonate " in error.message:
        return f"{error.message}. Allow the operator to impersonate {account.user}"
    if " cannot " not in error.message or " resource " not in error.message:
        return error.message
    grant = f"{verbs} on {resource.full_name} " + (f"in {namespace}" if namespace else "cluster-wide")
    if account.user == names.DEFAULT_USER:
        return f"{error.message}. Set spec.serviceAccountName, and grant that account {grant}"
    return f"{error.message}. Grant it {grant}"


def _namespace_and_name(body: Json) -> tuple[str, str]:
    return body["metadata"].get("namespace") or "", body["metadata"]["name"]
