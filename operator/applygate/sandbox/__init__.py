"""A local control plane, shared by the demo, the tests and the benchmarks."""


class SandboxError(Exception):
    """The sandbox could not fetch or start a program.

    `details` follows the one-line `summary`, and is often the end of a log.
    """

    def __init__(self, summary: str, details: str = "") -> None:
        super().__init__(f"{summary}\n{details}" if details else summary)
        self.summary = summary
        self.details = details
