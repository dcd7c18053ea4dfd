"""The parts that the ManifestSet and WaitGate models share. The docstrings become `kubectl explain`."""

import hashlib
from typing import Annotated, Any, Literal

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from applygate.model import names, times

# The CRD checks only a check's first word. The operator parses the rest.
_CHECK = r"(?is)^\s*((create|delete|healthy)\s*|(condition|jsonpath|cel)=.*\S.*)$"

Namespace = Annotated[str, Field(pattern=f"^{names.DNS_LABEL}$", max_length=63)]
Name = Annotated[str, Field(pattern=f"^{names.SUBDOMAIN}$", max_length=253)]
Duration = Annotated[str, Field(pattern=times.DURATION, max_length=64)]
Revision = Annotated[str, Field(max_length=253)]
Timestamp = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
Expression = Annotated[
    str,
    Field(
        max_length=4096,
        json_schema_extra={
            "x-kubernetes-validations": [
                {
                    "rule": f"self.matches(r'{_CHECK}')",
                    "message": "must be condition=TYPE[=STATUS], jsonpath=PATH[=VALUE], cel=EXPRESSION, "
                    "create, delete or healthy",
                }
            ]
        },
    ),
]


def rules(*pairs: tuple[str, str]) -> dict[str, Any]:
    """Build a schema's CEL validations from pairs of a rule and the message for breaking it."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}


def problems(error: ValidationError, root: str) -> list[str]:
    """Describe each validation error with its path, without the error's own text, which quotes the input."""
    return [
        root
        + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in each["loc"])
        + (": unknown field" if each["type"] == "extra_forbidden" else f": {each['msg']}")
        for each in error.errors()
    ]


def meaning(spec: BaseModel, without: set[str] | None = None) -> str:
    """Hash a spec, so that a default counts the same whether it is written or left out.

    The hash is stored.
    """
    meant = spec.model_dump(exclude=without, exclude_defaults=True)
    return hashlib.sha256(orjson.dumps(meant, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


class Model(BaseModel):
    """The base of every part of a resource: immutable, and camelCase in JSON."""

    # Without `use_attribute_docstrings`, which parses the source at each start. `crds` reads the docstrings.
    model_config = ConfigDict(defer_build=True, alias_generator=to_camel, frozen=True)


class Condition(Model):
    """One aspect of the resource's state, in Kubernetes' standard form."""

    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """The cause, in one word for scripts."""
    message: str
    """The cause, in a sentence for people."""
    observed_generation: int | None = None
    """The generation that the condition describes."""
    last_transition_time: Timestamp
    """When the status last changed."""


class Status(Model):
    """The status fields that sets and gates share."""

    observed_generation: int | None = None
    """The generation that this status describes; -1 until the operator has seen the resource."""
    spec_hash: str | None = None
    """That generation and a hash of its spec. A next generation that only drops defaults restarts nothing."""
    last_handled_request: str | None = None
    """The last value of the annotation applygate.dev/requested-at that was acted on."""
    conditions: list[Condition] | None = None
    """Ready, and kstatus's Reconciling and Stalled while they are True. A set also has Applied and
    Healthy, and Drifted while live objects differ."""
    waiting_since: Timestamp | None = None
    """When the wait that `timeout` limits began. Absent while Ready."""
