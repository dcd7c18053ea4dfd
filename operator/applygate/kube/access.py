"""Requests as a given account. Every request for a user's object passes here, and its namespace check."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from applygate.kube import client as http
from applygate.kube.auth.impersonation import REVIEWS
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, names, objects
from applygate.model.objects import Json

_PAGE = "500"


@dataclass(frozen=True, slots=True)
class Account:
    """Reads and writes objects as one identity. Each method raises ApiError when it is refused.

    Throughout, `brief` asks for metadata alone in the reply, and `dry` makes a write a dry run.
    """

    client: http.Client
    user: str | None = None  # whom to impersonate; None for the credentials' own identity
    confined: str | None = None  # the only namespace that it may touch

    def check(self, resource: Resource, namespace: str) -> None:
        """Raise a 403 if the account is confined, and this kind or namespace is outside its confines."""
        if self.confined is None or (resource.namespaced and namespace == self.confined):
            return
        where = f"in namespace {namespace}" if resource.namespaced else "cluster-wide"
        raise ApiError(
            403,
            f"without serviceAccountName, only namespaced objects in {self.confined} are allowed. "
            f"Set spec.serviceAccountName, and grant that account {resource.full_name} {where}",
            "Confined",
        )

    async def get(self, resource: Resource, namespace: str, name: str, brief: bool = False) -> Json | None:
        """Read one object, or return None if it does not exist or its kind is not served."""
        try:
            reply = await self._send("GET", resource, namespace, name, {}, brief=brief)
        except ApiError as error:
            if error.code == 404:
                return None
            raise
        return reply.body

    async def metadata(self, resource: Resource, namespace: str, name: str) -> Json | None:
        """Read one object's metadata, or return None if the server says that this very object is absent.

        Any other 404, such as a proxy's or that of a server which lags behind a CRD, is raised.
        """
        try:
            return (await self._send("GET", resource, namespace, name, {}, brief=True)).body
        except ApiError as error:
            if error.reason == "NotFound" and "could not find the requested resource" not in error.message:
                return None
            raise

    async def pages(
        self, resource: Resource, namespace: str, params: dict[str, str], brief: bool = False
    ) -> AsyncIterator[Json]:
        """Yield the pages of one consistent list. Each item has its apiVersion and kind."""
        self.check(resource, namespace)
        params = {"limit": _PAGE} | params
        accept = http.METADATA_LIST if brief else http.JSON
        while True:
            path = resource.path(namespace)
            page = (await self.client.request("GET", path, params, accept=accept, user=self.user)).body
            page["items"] = [resource.typed(item) for item in page.get("items") or ()]
            # An aggregated API may give no version, or no metadata at all.
            page["metadata"] = {"resourceVersion": ""} | (page.get("metadata") or {})
            yield page
            params["continue"] = page["metadata"].get("continue")
            if not params["continue"]:
                return

    async def list(
        self, resource: Resource, namespace: str, params: dict[str, str], brief: bool = False
    ) -> list[Json]:
        """Return all the items of one consistent list."""
        return [
            item async for page in self.pages(resource, namespace, params, brief) for item in page["items"]
        ]

    async def apply(
        self, resource: Resource, body: Json, manager: str, dry: bool = False, brief: bool = False
    ) -> http.Reply:
        """Apply an object on the server side as `manager`, taking over any fields that are in conflict."""
        # An apply refuses unknown fields anyway. Strict would only parse the body a second time.
        params = _write_params(manager, dry) | {"force": "true", "fieldValidation": "Ignore"}
        return await self._send(
            "PATCH", resource, *_namespace_and_name(body), params, body, http.APPLY, brief=brief
        )

    async def create(
        self, resource: Resource, body: Json, manager: str, dry: bool = False, brief: bool = False
    ) -> http.Reply:
        """Create an object. It fails with a 409 if one of that name exists."""
        return await self._send(
            "POST",
            resource,
            _namespace_and_name(body)[0],
            None,
            _write_params(manager, dry),
            body,
            brief=brief,
        )

    async def rewrite(
        self,
        resource: Resource,
        live: Json,
        target: Json,
        manager: str,
        dry: bool = False,
        managed: Sequence[Json] | None = None,
    ) -> http.Reply:
        """Turn the live object into `target`, as a PUT would, but with only the right to patch.

        Its status stays unless `target` has one. `managed` replaces its managedFields. The patch is
        conditional on the UID and the version in `live`.
        """
        patch = fields.merge_patch(fields.authored(live), fields.authored(target))
        if "status" in target:
            patch |= fields.merge_patch({"status": live.get("status")}, {"status": target["status"]})
        metadata = patch.get("metadata", {}) | objects.preconditions(live)
        if managed is not None:
            metadata["managedFields"] = managed
        place = _namespace_and_name(live)
        params = _write_params(manager, dry)
        return await self._send("PATCH", resource, *place, params, patch | {"metadata": metadata}, http.MERGE)

    async def patch_metadata(
        self, resource: Resource, live: Json, metadata: Json, brief: bool = False, dry: bool = False
    ) -> Json:
        """Merge `metadata` into the object, on condition that it is still the version in `live`."""
        patch = {"metadata": metadata | objects.preconditions(live)}
        params = {"fieldManager": "applygate"} | ({"dryRun": "All"} if dry else {})
        return (
            await self._send(
                "PATCH", resource, *_namespace_and_name(live), params, patch, http.MERGE, brief=brief
            )
        ).body

    async def delete(self, resource: Resource, live: Json, propagation: str, dry: bool = False) -> Json:
        """Delete the object, on condition that it still has the UID and the version in `live`.

        The reply is what is left of it, or a Status.
        """
        options: Json = {"preconditions": objects.preconditions(live), "propagationPolicy": propagation}
        if dry:
            options["dryRun"] = ["All"]
        return (await self._send("DELETE", resource, *_namespace_and_name(live), {}, options)).body

    async def may(self, verb: str, resource: Resource, namespace: str, name: str) -> bool:
        """Ask the server whether the account may use a verb on an object. Outside its confines it may not."""
        if self.confined is not None and (not resource.namespaced or namespace != self.confined):
            return False
        attributes = {"group": resource.group, "resource": resource.plural, "namespace": namespace}
        review = {"spec": {"resourceAttributes": attributes | {"verb": verb, "name": name}}}
        reply = await self.client.request("POST", REVIEWS, body=review, user=self.user, fenced=False)
        return bool(reply.body["status"]["allowed"])

    async def _send(
        self,
        method: str,
        resource: Resource,
        namespace: str,
        name: str | None,
        params: dict[str, str],
        body: Json | None = None,
        content_type: str = http.JSON,
        brief: bool = False,
    ) -> http.Reply:
        self.check(resource, namespace)
        reply = await self.client.request(
            method,
            resource.path(namespace, name),
            params,
            body=body,
            content_type=content_type,
            accept=http.METADATA if brief else http.JSON,
            user=self.user,
        )
        if brief:
            resource.typed(reply.body)
        return reply


def for_set(client: http.Client, namespace: str, service_account: str | None) -> Account:
    """Return the account that a set acts as: its service account, or the default user in its namespace."""
    if service_account:
        return Account(client, f"system:serviceaccount:{namespace}:{service_account}")
    return Account(client, names.DEFAULT_USER, namespace)


def for_reading(client: http.Client, namespace: str, service_account: str | None) -> Account:
    """Return the account that a gate or a dependency is read as.

    Without a service account it is our own, confined to the namespace. So it can read any kind there, whereas
    the default user's `edit` covers few custom resources.
    """
    return (
        for_set(client, namespace, service_account) if service_account else Account(client, None, namespace)
    )


def advice(account: Account, error: ApiError, verbs: str, resource: Resource, namespace: str) -> str:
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


def _write_params(manager: str, dry: bool) -> dict[str, str]:
    params = {"fieldManager": manager, "fieldValidation": "Strict"}
    return params | {"dryRun": "All"} if dry else params
