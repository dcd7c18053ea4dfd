"""The headers with which a request acts as someone else, and the right that this takes."""

from urllib.parse import quote

from applygate.kube.auth.kubeconfig import Entry
from applygate.kube.errors import ConfigError
from applygate.model.objects import Json

USER = "Impersonate-User"
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

Headers = tuple[tuple[str, str], ...]


def headers(user: Entry) -> Headers:
    """Return the headers for a kubeconfig's `as`, `as-uid`, `as-groups` and `as-user-extra`, `as` first."""
    groups = user.fields.get("as-groups") or []
    extra = user.fields.get("as-user-extra") or {}
    if not isinstance(extra, dict) or not all(isinstance(each, list) for each in (groups, *extra.values())):
        raise ConfigError(f"as-groups of {user.name}, and each value of its as-user-extra, must be a list")
    found = [("Impersonate-Uid", user.text("as-uid"))] if user.text("as-uid") else []
    found += [("Impersonate-Group", str(group)) for group in groups]
    for key, values in extra.items():
        found += [(f"Impersonate-Extra-{quote(str(key), safe='')}", str(value)) for value in values]
    if found and not user.text("as"):
        raise ConfigError(f"the user {user.name} has as-uid, as-groups or as-user-extra, but no `as`")
    return ((USER, user.text("as")), *found) if user.text("as") else ()


def review(user: str) -> Json:
    """Return the access review that asks whether its sender may impersonate a user or a service account."""
    match user.split(":"):
        case ["system", "serviceaccount", namespace, name]:
            target = {"resource": "serviceaccounts", "namespace": namespace, "name": name}
        case _:
            target = {"resource": "users", "name": user}
    return {"spec": {"resourceAttributes": target | {"verb": "impersonate"}}}
