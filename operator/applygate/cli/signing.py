"""The versions of Secrets in Pod templates, for the command line, which lacks the operator's key."""

from collections.abc import Iterable, Sequence

from applygate.kube.cluster import Cluster
from applygate.model import fields, names, ownership
from applygate.model.inventory import Entry
from applygate.model.objects import Json
from applygate.plan import restarts, steps
from applygate.sets.signing import read_live


def predictor(cluster: Cluster, entries: Iterable[Entry], new: str = "(new)") -> restarts.Sign:
    """Gives a Secret the version that its users have, or `new` if its data is about to change."""
    listed = {entry.id: entry for entry in entries}

    async def sign(secret: steps.Step, users: Sequence[steps.Step]) -> str:
        as_applied = secret.id in listed and listed[secret.id].content_hash == secret.content_hash
        if as_applied or _has_same_data(secret.body, await read_live(cluster, secret)):
            for user in users:
                # One that is still to be applied may have the version from before the Secret's last change.
                settled = user.id not in listed or listed[user.id].state == "Applied"
                if settled and (version := restarts.version_in(await read_live(cluster, user), secret.id)):
                    return version
        return new

    return sign


def _has_same_data(planned: Json, live: Json) -> bool:
    """Whether the keys that a set has written into a live Secret are as planned."""
    wanted = planned.get("data") or {}

    def is_applier(manager: str) -> bool:
        return manager.startswith(names.MANAGER_PREFIX) or manager == names.field_manager(
            ownership.owner(live)
        )

    ours = {
        key: value
        for key, value in (live.get("data") or {}).items()
        if key in wanted or any(map(is_applier, fields.owners(live, ("data", key))))
    }
    return bool(live) and ours == wanted
