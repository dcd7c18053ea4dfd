"""What a controller is told, and what it hands back for the runtime to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from applygate.model import names, objects
from applygate.model.objects import Json
from applygate.model.reasons import Reason


class Request(NamedTuple):
    """Everything outside the spec that can change what a resource asks for."""

    generation: int
    requested_at: str | None
    suspension: str | None  # the value of the annotation applygate.dev/suspend
    deleting: bool

    @classmethod
    def of(cls, body: Json) -> "Request":
        metadata, notes = body["metadata"], objects.annotations(body)
        deleting = "deletionTimestamp" in metadata
        return cls(metadata["generation"], notes.get(names.REQUESTED_AT), notes.get(names.SUSPEND), deleting)

    def is_new(self, status: Json) -> bool:
        return self.generation != status.get("observedGeneration") or self.asks_again(status)

    def asks_again(self, status: Json) -> bool:
        return bool(self.requested_at) and self.requested_at != status.get("lastHandledRequest")

    def echo(self, status: Json) -> Json:
        handled = self.requested_at or status.get("lastHandledRequest")
        return {"observedGeneration": self.generation, "lastHandledRequest": handled}


class Obstacle(NamedTuple):
    """Why a set applies nothing: its sources are missing or do not render, or a dependency is not Ready."""

    reason: Reason
    message: str
    stalls: bool = False  # it needs a person


class Event(NamedTuple):
    reason: str
    message: str
    warning: bool = True


@dataclass(frozen=True)
class Result:
    status: Json | None
    again_at: float | None = None
    events: Sequence[Event] = ()
    after_store: Callable[[], None] | None = None  # to call once the status is stored, and not before
    finalized: bool = False  # the finalizer may go


class Controller(Protocol):
    """One for each resource. It is given the stored status once; after that its memory is the authority."""

    def update(self, body: Json) -> None: ...
    async def reconcile(self) -> Result: ...
    def close(self) -> None: ...


def present(values: Json) -> Json:
    return {key: value for key, value in values.items() if value is not None}
