"""What can go wrong on the way to the API server, as one exception."""

from applygate.model.objects import Json

NOT_SENT = "NotSent"  # the reason of an error with code 0, if the request never left


class ApiError(Exception):
    """A request that failed: a refusal in the server's own words, or with code 0, no reply at all."""

    def __init__(self, code: int, message: str, reason: str = "", details: Json | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.reason = reason
        self.details = details or {}

    def __reduce__(self) -> tuple[object, ...]:
        return ApiError, (self.code, self.message, self.reason, self.details)  # to go to a worker and back

    @property
    def causes(self) -> list[Json]:
        """The refusal's `details.causes`, each of which may name a field."""
        return self.details.get("causes") or []


class ConfigError(Exception):
    """There is no usable way to reach a cluster."""
