"""Read `--health-rules`: an administrator's checks, which replace the built-in health of some objects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
import pydantic

from applygate.checks import expression
from applygate.checks.cel import execution
from applygate.checks.evaluate import Verdict
from applygate.checks.expression import Check
from applygate.checks.health import Health
from applygate.model import base, manifestset, text
from applygate.model.objects import Json
from applygate.render import reading, targets
from applygate.render.errors import RenderError
from applygate.render.manifests import Source

_SHAPE = "a list of rules, each with `target`, `for` and optionally `failWhen`"
_CHECKS = pydantic.TypeAdapter(list[manifestset.HealthCheck])


class HealthRule(NamedTuple):
    """One parsed rule of the file."""

    name: str  # its position in the file, for messages
    matches: targets.Matcher
    written: manifestset.HealthCheck
    check: Check
    fail_when: Check | None


def read(source: Source) -> tuple[HealthRule, ...]:
    """Read a file of rules. Raises RenderError for the first error, with its position."""
    listed = [item for document in reading.documents(source) for item in _items(*document)]
    try:
        checks = _CHECKS.validate_json(orjson.dumps(listed), strict=True, extra="forbid")
    except pydantic.ValidationError as error:
        raise RenderError(f"{source.name}: {text.some(base.problems(error, 'healthRules'))}") from None
    return tuple(_compile(each, f"healthRules[{index}]", source.name) for index, each in enumerate(checks))


def find(rules: Sequence[HealthRule], body: Json) -> HealthRule | None:
    """Return the first rule that matches an object, or None."""
    return next((rule for rule in rules if rule.matches(body)), None)


def as_health(verdict: Verdict, rule: str = "") -> Health:
    """Convert the verdict of a user's health check into a Health."""
    if verdict.state == "Met":
        return Health("Current", "" if verdict.judged else verdict.message, judged=verdict.judged, rule=rule)
    return Health("Failed" if verdict.state == "Failed" else "InProgress", verdict.message, rule=rule)


def _items(document: Any, origin: str) -> list[Any]:
    """Return one document's rules: a list, either bare or under `healthRules` or `healthChecks`."""
    if isinstance(document, dict) and list(document) in (["healthRules"], ["healthChecks"]):
        document = next(iter(document.values())) or []
    if not isinstance(document, list):
        raise RenderError(f"{origin}: expected {_SHAPE}")
    return document


def _compile(written: manifestset.HealthCheck, name: str, file: str) -> HealthRule:
    try:
        matches = targets.matcher(written.target.model_dump(by_alias=True, exclude_none=True))
        check = expression.parse(written.for_)
        fail_when = expression.parse(written.fail_when) if written.fail_when else None
        for each in (check, fail_when):
            if isinstance(each, expression.Cel):
                execution.validate(each.source, False)
    except (RenderError, expression.InvalidCheck) as error:
        raise RenderError(f"{file}: {name}: {error}") from None
    return HealthRule(name, matches, written, check, fail_when)
