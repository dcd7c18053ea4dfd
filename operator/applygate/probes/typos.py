"""Telling a path that is not set yet from one that never can be."""

from collections.abc import Sequence
from dataclasses import replace

from applygate.checks import expression, typos
from applygate.checks.evaluate import Context
from applygate.checks.expression import Check
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.probes.tools import Tools

_FRESH_SECONDS = 1.0


async def find(
    tools: Tools, resource: Resource, check: Check | None, bodies: Sequence[Json], context: Context
) -> str | None:
    """Say why the kind cannot hold what the check reads. In any doubt, return None."""
    if not isinstance(check, expression.Condition | expression.JsonPath | expression.Cel):
        return None
    catalog, message = tools.cluster.catalog, None
    for max_age in (None, _FRESH_SECONDS):  # only a fresh schema may fail a gate
        try:
            schema = await catalog.schema(resource, max_age)
        except ApiError:
            return None
        message = typos.unknown_field(check, schema) if schema else None
        if message is None or catalog.is_settling(resource.group):
            return None
    for body in bodies:  # a value that is there beats the schema
        verdict = await tools.judge(check, None, body, replace(context, ignore_observed_generation=True))
        if verdict.reason != Reason.FIELD_ABSENT:
            return None
    return message
