"""Finds the mistakes in a spec that would otherwise show only after the first writes."""

from collections.abc import Iterator, Mapping

import orjson

from applygate.checks import expression
from applygate.checks.cel import execution
from applygate.checks.jsonpath import paths
from applygate.model import inventory, manifestset, objects
from applygate.model.objects import ObjectId
from applygate.plan import releases, steps
from applygate.render.errors import RenderError, TooLarge
from applygate.workers import pool

# etcd's limit of 1.5 MiB, less `status.objects`, the conditions and the metadata.
_ROOM = (1536 - 128 - 64) << 10
_HISTORY_ENTRY_BYTES = releases.MESSAGE_BYTES + releases.CAUSE_BYTES + 512
_COMPILE_SECONDS = 20.0


def check_expressions(spec: manifestset.Spec) -> None:
    """Raise RenderError for a health check or an ignored path that does not parse."""
    where = ""
    try:
        for where, text in _health_checks(spec):  # noqa: B007 - the handler reads it
            expression.parse(text)
        for index, ignore in enumerate(spec.drift.ignore):
            where = f"drift.ignore[{index}]"
            for path in ignore.paths:
                paths.locate(path, {})
    except expression.InvalidCheck as error:
        raise RenderError(f"{where}: {error}") from None


async def check_cel(spec: manifestset.Spec, workers: pool.Pool) -> None:
    """Raise RenderError for CEL in a health check that does not compile. Compiling needs a worker process."""
    for where, text in _health_checks(spec):
        if isinstance(check := expression.parse(text), expression.Cel):
            try:
                await workers.run(execution.validate, check.source, False, timeout=_COMPILE_SECONDS)
            except expression.InvalidCheck as error:
                raise RenderError(f"{where}: {error}") from None
            except pool.Exceeded as error:
                raise RenderError(f"{where}: the CEL expression is too costly: {error}") from None


def check_room(plan: steps.Plan, spec: manifestset.Spec, entries: Mapping[ObjectId, inventory.Entry]) -> None:
    """Raise TooLarge unless the inventory fits in etcd even if every object fails.

    An inventory is never cut.
    """
    spec_bytes = len(orjson.dumps(spec.model_dump(exclude_none=True)))
    # Client-side apply keeps a second copy of a spec that is under 256 KiB.
    room = _ROOM - spec_bytes - (spec_bytes if spec_bytes < 256 << 10 else 0)
    room -= max(spec.keep_releases - releases.LEAST_LISTED, 0) * _HISTORY_ENTRY_BYTES
    planned = (
        inventory.Entry(id_, objects.split_api_version(step.api_version)[1], order=step.order)
        for id_, step in plan.steps.items()
    )
    leaving = (entry for id_, entry in entries.items() if id_ not in plan.steps)
    needed = sum(len(inventory.encode(entry)) + inventory.GROWTH + 3 for entry in planned)
    needed += sum(len(inventory.encode(entry)) + 5 for entry in leaving)
    if needed > room:
        raise TooLarge(
            f"the inventory may take {needed >> 10} KiB, and etcd leaves room for {max(room, 0) >> 10} KiB. "
            "Move inline manifests to manifestsFrom with `applygate pack`, or split the set"
        )


def _health_checks(spec: manifestset.Spec) -> Iterator[tuple[str, str]]:
    """Yield each expression of `healthChecks`, with its place in the spec."""
    for index, check in enumerate(spec.health_checks):
        for text in filter(None, (check.for_, check.fail_when)):
            yield f"healthChecks[{index}]", text
