"""Released parts of the command line, whose shape has changed, in terms of today's."""

from applygate.cli import options, subjects
from applygate.cli.wait import ready


async def wait(where: options.Where, kind: str, name: str, seconds: float | None) -> int:
    """Was `cli.watching.wait`, which took one resource."""
    return await ready.wait(where, [subjects.Named(kind, name)], seconds)
