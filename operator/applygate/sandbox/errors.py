"""The base of the errors that a sandbox reports to a person."""


class SandboxError(Exception):
    """A failure with a one-line `summary`, and `details` such as the end of a log. Its text is both."""

    def __init__(self, summary: str, details: str = "") -> None:
        super().__init__(f"{summary}\n{details}" if details else summary)
        self.summary = summary
        self.details = details
