"""Find in the API server's audit log whether an object was applied between two statuses of a set."""

from urllib.parse import parse_qs, urlsplit

from applygate.model import names


def was_applied(requests, id_, failing, clearing):
    """Return whether the set wrote the object after the status write `failing` and before `clearing`.

    `requests` are the operator's audit events. Each status write is given as two versions of the set: the
    last one seen before it (None if there was none), and the first one seen after it.
    """
    metadata = clearing[1]["metadata"]
    manager = names.field_manager(names.owner_value(names.Key(metadata["namespace"], metadata["name"])))
    # A server that is killed can store a write and not log it. That end of the span is then left open.
    start = min(_status_write_times(requests, *failing), default="")
    end = max(_status_write_times(requests, *clearing), default="9999")
    return any(
        _is_apply(each, id_, manager) and start < each["requestReceivedTimestamp"] < end for each in requests
    )


def _status_write_times(requests, before, after):
    """Yield the arrival time of each status write that may have led from one version of a set to the other.

    The log has no bodies, but it has the resourceVersion on which a write was conditional.
    """
    if before is None:
        return
    versions = range(*(int(body["metadata"]["resourceVersion"]) for body in (before, after)))
    for each in requests:
        target = each.get("objectRef", {})
        if (
            (each["verb"], target.get("subresource")) == ("update", "status")
            and target.get("uid") == after["metadata"]["uid"]
            and int(target.get("resourceVersion", -1)) in versions
            # A write that ended in a timeout or a lost connection may have been stored all the same.
            and not 400 <= each["responseStatus"]["code"] < 500
        ):
            yield each["requestReceivedTimestamp"]


def _is_apply(request, id_, manager):
    target, query = request.get("objectRef", {}), parse_qs(urlsplit(request["requestURI"]).query)
    kind = id_.kind.lower()
    return (
        request["verb"] in ("create", "patch", "update")
        and request["responseStatus"]["code"] < 300
        and "dryRun" not in query
        and query.get("fieldManager") == [manager]
        and "subresource" not in target
        and (target.get("apiGroup", ""), target.get("name")) == (id_.group, id_.name)
        # The log gives a Namespace its own name as its namespace.
        and id_.namespace in ("", target.get("namespace"))
        # Guess the plural, because a test's CRD may be gone by the time that its statuses are checked.
        and target["resource"] in (kind, f"{kind}s", f"{kind}es", f"{kind[:-1]}ies")
    )
