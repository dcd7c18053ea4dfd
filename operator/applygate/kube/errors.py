"""The exceptions raised when a request fails, or when no cluster can be reached."""

from applygate.model.objects import Json

NOT_SENT = "NotSent"  # the reason of an error with code 0, if the request was never sent
GATEWAY = "Gateway"  # the reason of a 5xx that a proxy or a load balancer gave in the API server's place


class ApiError(Exception):
    """A failed request, with the server's own message. Code 0 means that there was no response."""

    def __init__(self, code: int, message: str, reason: str = "", details: Json | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.reason = reason
        self.details = details or {}

    def __reduce__(self) -> tuple[object, ...]:
        # for pickling to and from a worker
        return ApiError, (self.code, self.message, self.reason, self.details)

    @property
    def is_lost(self) -> bool:
        """Whether the API server's own answer is unknown."""
        return self.code == 0 or self.reason == GATEWAY

    @property
    def causes(self) -> list[Json]:
        """The Status's `details.causes`, each of which may name a field."""
        return self.details.get("causes") or []


class ConfigError(Exception):
    """The kubeconfig or the credentials cannot be used."""
