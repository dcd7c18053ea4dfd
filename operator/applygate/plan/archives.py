"""The archive of a release, which holds everything that a rollback needs to plan the release again.

An archive is gzipped JSON with these keys. Clusters keep archives, so the keys must not change.

- `format`: 1. An archive of another format is not used.
- `salt`: random text, so that the hash in the status tells nothing of a Secret's values.
- `objects`: each object's patched `body`, its `origin`, and whether it came from a `secret` source.
- `deleteHooks`: the delete hooks, in the same form. May be absent.
- `secretVersions`: lists of group, kind, namespace, name and `restart-on` version. May be absent.
- `healthChecks`: those of the spec.
- `plurals`, `leftOut`: lists of group, kind and resource name; and of group, kind, namespace and name.
"""

import gzip
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar, TypeVarTuple

import orjson

from applygate.checks.health import overrides
from applygate.model import manifestset
from applygate.model.objects import Json, ObjectId
from applygate.model.parcel import Parcel
from applygate.plan import preparing, rendering, steps
from applygate.plan.delete_hooks import DeleteHooks
from applygate.render.errors import RenderError
from applygate.render.manifests import Manifest

T = TypeVar("T")
Args = TypeVarTuple("Args")
_FORMAT = 1
HOOK_FIELDS = ("deleteHooks", "plurals")  # the keys that `write_delete_hooks` writes
_HEAVY_BYTES = 64 << 10  # a larger archive is unpacked and planned in a worker


async def pack(rendered: rendering.Rendered, spec: manifestset.Spec, signed: Mapping[ObjectId, str]) -> bytes:
    """Return the uncompressed content of a release's archive. A large release goes to a worker process."""
    return await rendering.stage(_content, rendered, spec, signed)


async def unpack(function: Callable[[bytes, *Args], T], archive: bytes, *args: *Args) -> T:
    """Call `plan_of` or `delete_hooks_of`, in a worker process if the archive is large."""
    unzipped = int.from_bytes(archive[-4:], "little")  # a gzip stream ends with its uncompressed length
    return await rendering.stage(function, archive, *args, is_heavy=unzipped > _HEAVY_BYTES)


def _content(rendered: rendering.Rendered, spec: manifestset.Spec, signed: Mapping[ObjectId, str]) -> bytes:
    return orjson.dumps(
        {
            "format": _FORMAT,
            # The archive's hash is in the status, and must not let a reader test a guess at a Secret.
            "salt": secrets.token_hex(16),
            "healthChecks": [
                each.model_dump(by_alias=True, exclude_none=True) for each in spec.health_checks
            ],
            "leftOut": sorted(map(list, rendered.left_out)),
            "objects": _listed(rendered.manifests),
            **write_delete_hooks(DeleteHooks(rendered.delete_hooks, rendered.plurals)),
            "secretVersions": [[*id_, version] for id_, version in signed.items()],
        }
    )


def _listed(manifests: Sequence[Manifest]) -> list[Json]:
    return [{"origin": each.origin, "secret": each.secret, "body": each.body} for each in manifests]


def compress(content: bytes) -> bytes:
    """Compress a release's content into its archive."""
    return gzip.compress(content, compresslevel=3, mtime=0)  # a retry must give the same hash


def plan_of(
    archive: bytes,
    spec: manifestset.Spec,
    stamp: preparing.Stamp,
    health_rules: Sequence[overrides.HealthRule],
) -> steps.Plan:
    """Plan a stored release with its own health checks, and with the current spec's other settings.

    Raises RenderError if the release cannot be planned.
    """
    stored = _opened(archive)
    checks = [manifestset.HealthCheck.model_validate(each) for each in stored["healthChecks"]]
    return preparing.make(
        [Manifest(**each) for each in stored["objects"]],
        spec.model_copy(update={"health_checks": checks}),
        stamp,
        _plurals(stored),
        frozenset(map(ObjectId._make, stored["leftOut"])),
        health_rules,
        {ObjectId(*id_): version for *id_, version in stored.get("secretVersions", ())},
    )


def delete_hooks_of(archive: bytes) -> DeleteHooks:
    """Return the delete hooks of a stored release. Raises RenderError if the archive cannot be read."""
    return read_delete_hooks(_opened(archive))


def write_delete_hooks(hooks: DeleteHooks) -> Json:
    """Return the stored form of delete hooks, which archives and the inventory of `apply --set` share."""
    plurals = [[*group_kind, plural] for group_kind, plural in hooks.plurals.items()]
    return {"deleteHooks": _listed(hooks.manifests), "plurals": plurals}


def read_delete_hooks(stored: Json) -> DeleteHooks:
    """Parse the result of `write_delete_hooks`."""
    return DeleteHooks(Parcel(Manifest(**each) for each in stored.get("deleteHooks", ())), _plurals(stored))


def _opened(archive: bytes) -> Json:
    stored: Json = orjson.loads(gzip.decompress(archive))
    if stored["format"] != _FORMAT:
        raise RenderError("it was stored by a newer applygate")
    return stored


def _plurals(stored: Json) -> dict[tuple[str, str], str]:
    return {(group, kind): plural for group, kind, plural in stored.get("plurals", ())}
