"""`apply --dry-run`."""

import asyncio

from applygate.cli import exits, options, terminal
from applygate.cli.apply import connection, planning
from applygate.cli.diff import compare, report
from applygate.model import text


async def on_client(
    where: options.Where, name: str | None, wanted: planning.ApplyOptions, seconds: float, as_json: bool
) -> int:
    """Plan the release, and name its objects. The server is only read."""
    async with connection.connect(where, name, seconds) as session:
        record = connection.record_in(await session.read_secret() if name else None)
        plan = (await planning.plan(session, wanted, record)).plan
    if as_json:
        terminal.emit_json({"objects": [id_._asdict() for id_ in plan.steps]})
    else:
        terminal.show(terminal.lines(f"apply {id_}" for id_ in plan.steps))
        terminal.say(f"{text.count(len(plan.steps), 'object')} read, and none sent (client dry run)")
    return 0


async def on_server(
    where: options.Where, name: str | None, wanted: planning.ApplyOptions, seconds: float, as_json: bool
) -> int:
    """Print what `diff --summary` would. The exit code is 1 only if an object would be refused."""
    try:
        async with asyncio.timeout(seconds or None):
            ((key, changes),) = (await compare.of_manifests(where, name, wanted)).items()
    except TimeoutError:
        terminal.complain("error", "time is out, and the dry run has not ended")
        return exits.NO
    report.warn(changes)
    found = report.of_set(key, changes, summary_only=True)
    if as_json:
        terminal.emit_json(report.to_json([found]))
    else:
        terminal.show(report.table(found, terminal.width(), summary_only=True))
        terminal.say("Nothing was changed (server dry run)")
    return exits.NO if any(each.is_refused for each in changes) else 0
