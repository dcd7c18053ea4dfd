"""Runs `apply` and `delete`: connects, takes the lock, runs the engine, and prints the result."""

import asyncio
import contextlib
import dataclasses
import signal
import sys
import time
from collections.abc import AsyncIterator, Coroutine
from typing import Any, NamedTuple

from applygate.actions import writes
from applygate.claims import inventory_secret
from applygate.claims.inventory_secret import Record
from applygate.cli import exits, options, terminal
from applygate.cli.apply import connection, lock, planning
from applygate.cli.apply.connection import Session
from applygate.cli.apply.planning import ApplyOptions, PlannedRelease
from applygate.cli.apply.run import Limits, Run, RunResult
from applygate.cli.output import logs, page, progress, table
from applygate.cli.output.report import Report
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model import masking, names, objects, text
from applygate.model.reasons import Reason
from applygate.render import reading

_UNLOCK_SECONDS = 8.0


class Output(NamedTuple):
    """The flags that choose the output."""

    as_json: bool
    full: bool
    log_lines: int = 0


async def apply(
    where: options.Where, name: str | None, wanted: ApplyOptions, limits: Limits, output: Output
) -> int:
    """Apply the manifests, and return the exit code."""
    async with (
        connection.connect(where, name, limits.seconds, wanted.writes) as session,
        _locked(session, wanted) if name else contextlib.nullcontext() as held,
    ):
        record = connection.record_in(held.secret if held else None)
        result = await _run(
            session, await planning.plan(session, wanted, record), record, held, limits, output
        )
    report = result.report
    if not result.succeeded or report.ready:
        return _conclude(result, output, page.headline(report))
    counts = report.fields["summary"]
    words = f"{text.count(counts['total'], 'object')} applied; health was not waited for"
    if leaving := counts.get("pruning"):
        words += f". A run that finds all healthy prunes {text.count(leaving, 'other')}"
    return _conclude(result, output, [(f"{report.title}: {words}", "")])


async def delete(
    where: options.Where,
    name: str,
    orphan: bool,
    with_hooks: bool,
    may_be_gone: bool,
    limits: Limits,
    output: Output,
) -> int:
    """Remove a set's objects and then its inventory, and return the exit code."""
    async with connection.connect(where, name, limits.seconds) as session:
        if await session.read_secret() is None:
            if may_be_gone:
                return 0
            raise session.no_such_set()
        async with _locked(session, None) as held:
            await session.refuse_if_taken_over()  # check again: a later ManifestSet waits for the lock
            record = connection.record_in(held.secret)
            uid = held.secret["metadata"]["uid"]
            deadline = time.time() + limits.seconds
            for stage in await planning.deletion_stages(
                session, record, uid, orphan=orphan, with_hooks=with_hooks, seconds=limits.seconds
            ):
                left = limits._replace(seconds=max(deadline - time.time(), 0))
                result = await _run(
                    session, stage.planned, connection.record_in(held.secret), held, left, output
                )
                if not result.succeeded and stage.name != "PostDelete":
                    break
                if not result.succeeded:
                    terminal.complain(
                        "warning", f"a post-delete hook has not succeeded: {result.report.message}"
                    )
            held.is_spent = result.succeeded
    if not result.succeeded and stage.name == "PreDelete":
        ways_out = "The objects stay. Run this again, or pass --no-hooks or --orphan"
        message = f"a pre-delete hook has not succeeded: {result.report.message}. {ways_out}"
        report = dataclasses.replace(
            result.report, stalled=True, reason=Reason.HOOK_FAILED.value, message=message
        )
        result = result._replace(report=report)
    state = "is deleted" if result.succeeded else f"is not deleted: {result.report.message}"
    return _conclude(result, output, [(terminal.one_line(f"{result.report.title} {state}"), "")])


def to_the_end(command: Coroutine[Any, Any, int]) -> int:
    """Run a command. SIGTERM, as from a cancelled pipeline, cleans up just as Ctrl-C does."""

    async def main() -> int:
        loop = asyncio.get_running_loop()
        task = asyncio.ensure_future(command)
        before = signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
        try:
            return await task
        finally:
            signal.signal(signal.SIGTERM, before)

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM


@contextlib.asynccontextmanager
async def _locked(session: Session, wanted: ApplyOptions | None) -> AsyncIterator[lock.InventoryLock]:
    held = lock.InventoryLock(session.cluster, session.key)
    try:
        await held.acquire()
    except ApiError as error:
        if error.code != 404 or wanted is None:
            raise
        await _create_home(session, wanted)
        await held.acquire()
    try:
        with held.renewed():
            yield held
    finally:
        with contextlib.suppress(ApiError, lock.LockLost, TimeoutError):  # the lock then expires by itself
            await asyncio.wait_for(held.release(), _UNLOCK_SECONDS)


async def _create_home(session: Session, wanted: ApplyOptions) -> None:
    """Create the inventory's Namespace as an object of the set, if the manifests have that Namespace."""
    home = objects.ObjectId(*objects.NAMESPACE, "", session.key.namespace)
    bodies = (each.body for each in reading.read([], wanted.files.sources))
    if (body := next((each for each in bodies if objects.identify(each) == home), None)) is None:
        secret = inventory_secret.name_for(session.key)
        raise exits.Trouble(
            f"the namespace {home.name}, which is to hold the Secret {secret}, does not exist"
        )
    owner = names.owner_value(session.key)
    marks = {
        "labels": objects.labels(body) | {names.OWNER: owner},
        "annotations": objects.annotations(body) | {names.OWNER_NAME: str(session.key)},
    }
    bare = {
        "apiVersion": "v1",
        "kind": home.kind,
        "metadata": {"name": home.name} | marks | writes.ONLY_IF_ABSENT,
    }
    await session.cluster.own.apply(resources.NAMESPACES, bare, names.field_manager(owner))


async def _run(
    session: Session,
    planned: PlannedRelease,
    record: Record,
    held: lock.InventoryLock | None,
    limits: Limits,
    output: Output,
) -> RunResult:
    shown = contextlib.nullcontext() if output.as_json else progress.display(full=output.full)
    async with session.environment(
        [*planned.plan.steps, *(entry.id for entry in record.stored.entries)]
    ) as environment:
        run = Run(session, environment, planned, record, held, limits)
        try:
            with shown as display:
                secrets = masking.Secrets.among(lambda: (step.body for step in planned.plan.steps.values()))
                async with logs.printer(session.cluster, output.log_lines, secrets) as printer:

                    def show(report: Report) -> None:
                        printer.see_report(report)
                        if display:
                            display.update(report)

                    result = await run.until_over(show)
                    printer.see_report(result.report)
                if display:
                    display.update(result.report, last=True)
            return result
        finally:
            if not await run.stop() and held:
                held.abandon()


def _conclude(result: RunResult, output: Output, headline: terminal.Line) -> int:
    """Print the result and return the exit code.

    A log repeats the table, since a failure may be far above. The cause goes to standard error.
    """
    if output.as_json:
        terminal.emit_json(result.report.to_json() | {"succeeded": result.succeeded})
    elif result.succeeded:
        terminal.tell([headline])
    elif not terminal.is_live(sys.stdout):
        terminal.show([[], *table.folded_lines(page.rows(result.report), None, output.full), []])
    if result.succeeded:
        return 0
    terminal.tell([[("error: ", "red"), *headline]], sys.stderr)
    return exits.NO
