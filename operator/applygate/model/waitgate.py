"""The WaitGate resource. Docstrings become `kubectl explain`."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from applygate.model import base
from applygate.model.base import Duration, Expression, Model, Name, Namespace, Revision, Timestamp

LabelValue = Annotated[str, Field(pattern=r"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$", max_length=63)]


class Requirement(Model):
    """A test of one label."""

    model_config = ConfigDict(
        json_schema_extra=base.rules(
            (
                "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                "In and NotIn need values; Exists and DoesNotExist take none",
            )
        )
    )
    key: str = Field(pattern=r"^[A-Za-z0-9][-A-Za-z0-9_./]*$", max_length=317)
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label relates to the values."""
    values: list[LabelValue] = Field([], max_length=64)
    """The values, for In and NotIn."""


class Selector(Model):
    """A label selector. An object must pass all of its parts."""

    match_labels: dict[str, LabelValue] = Field({}, max_length=64)
    """Labels that an object must have."""
    match_expressions: list[Requirement] = Field([], max_length=16)
    """Requirements that an object's labels must meet."""


class Target(Model):
    """The objects that a check reads: one by name, or several by label."""

    model_config = ConfigDict(
        json_schema_extra=base.rules(("has(self.name) || has(self.selector)", "needs a name or a selector"))
    )
    api_version: str = Field(pattern=r"^([a-z0-9][-a-z0-9.]*/)?[a-z0-9][-a-z0-9]*$", max_length=317)
    """The group and version, such as apps/v1."""
    kind: str = Field(pattern=r"^[A-Za-z][-A-Za-z0-9]*$", max_length=63)
    """The kind, such as Deployment. It need not be served yet."""
    name: str | None = Field(None, pattern=r"^[^/%]+$", max_length=253)
    """The object's name. It need not exist yet."""
    namespace: Namespace | None = None
    """The namespace. Default: the gate's own. Another one needs serviceAccountName."""
    selector: Selector | None = None
    """Selects objects by label: instead of a name, or with it, to pin a release."""


class Check(Model):
    """One thing that the gate waits for."""

    model_config = ConfigDict(
        json_schema_extra=base.rules(
            ("!has(self.atLeast) || self.atLeast == 1 || !has(self.target.name)", "a name matches one object")
        )
    )
    target: Target
    """The objects to watch."""
    for_: Expression = Field("healthy", alias="for")
    """What to wait for: condition=TYPE[=STATUS], jsonpath=PATH[=VALUE], cel=EXPRESSION, create, delete
    or healthy. Default: healthy."""
    fail_when: Expression | None = None
    """What fails the gate at once, written like `for`."""
    at_least: int | None = Field(None, ge=1)
    """How many selected objects must meet the check. Default: all of them, and at least one."""
    ignore_observed_generation: bool = False
    """Trust a status whose observedGeneration is behind, for controllers whose number lags for good.
    Default: false."""


class Spec(Model):
    """What a gate waits for, and for how long."""

    checks: list[Check] = Field(min_length=1, max_length=64)
    """The gate opens when all of these are met."""
    timeout: Duration | None = None
    """How long the gate may stay Pending before it is Failed. Default: for ever."""
    stable_for: Duration | None = None
    """How long the checks must hold without a break."""
    latch: bool = False
    """Once open, stay open for this generation."""
    revision: Revision | None = None
    """Free text. A new revision makes the gate wait again."""
    service_account_name: Name | None = None
    """The service account of this namespace that the gate reads as. Without one it reads only its own
    namespace, and asks of a Secret only `create` or `delete`. Of a kind that the built-in `view` role does
    not cover, it then checks only health, status, and metadata without annotations."""


class CheckStatus(Model):
    """The outcome of one check."""

    state: Literal["Pending", "Met", "Failed"]
    """Where the check stands."""
    reason: str
    """The cause, in one word for scripts."""
    message: str
    """What the check waits for, and what it sees now."""
    observed: str | None = None
    """The observed value, if any. Never a value of a Secret."""


class Status(base.Status):
    """A gate's phase, and the result of each check."""

    revision: str | None = None
    """The last revision that opened."""
    phase: Literal["Pending", "Open", "Failed"] | None = None
    """Where the gate stands. A Failed gate goes on watching, and opens if the cause goes away."""
    checks: list[CheckStatus] | None = None
    """One result for each check, in the order of spec.checks."""
    met_since: Timestamp | None = None
    """Since when all checks have been met without a break."""
