"""Telling a check that is not met yet from one that never can be."""

from collections.abc import Sequence

from applygate.checks import expression, typos, words
from applygate.checks.evaluate import Context
from applygate.checks.expression import Check
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.objects import Json
from applygate.probes.tools import Tools
from applygate.workers import pool

_FRESH_SECONDS = 1.0


async def find(
    tools: Tools, resource: Resource, check: Check | None, bodies: Sequence[Json], context: Context
) -> str | None:
    """Say why the kind can never meet the check. In any doubt, return None."""
    if not isinstance(check, expression.Condition | expression.JsonPath | expression.Cel):
        return None
    catalog = tools.cluster.catalog
    message = None
    for max_age in (None, _FRESH_SECONDS):  # only a fresh schema may fail a gate
        try:
            schema = await catalog.schema(resource, max_age)
            mistake = await tools.compute(typos.find, check, schema, context.masked) if schema else None
            if mistake is None or catalog.is_settling(resource.group):
                return None
            for body in bodies:
                if await tools.compute(typos.disproves, body, mistake):
                    return None
        except (ApiError, pool.Exceeded):
            return None
        message = words.line(mistake.message)
    return message
