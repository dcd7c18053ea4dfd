"""`apply` and `delete` from the connection to the exit code: the lock, the run and the output."""

import asyncio
import contextlib
import json
import signal
import sys
import time
from collections.abc import AsyncIterator, Coroutine
from typing import Any, NamedTuple

from applygate.actions import writes
from applygate.claims import inventory_secret
from applygate.claims.inventory_secret import Record
from applygate.cli import exits, options, terminal
from applygate.cli.apply import deleting, lock, planning, site
from applygate.cli.apply.planning import Planned, Wanted
from applygate.cli.apply.run import Limits, Result, Run
from applygate.cli.apply.site import Site
from applygate.cli.status import progress, tables
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model import names, objects, text
from applygate.model.reasons import Reason
from applygate.render import reading


class Output(NamedTuple):
    """How to print."""

    as_json: bool
    full: bool


async def apply(
    where: options.Where, name: str | None, wanted: Wanted, limits: Limits, output: Output
) -> int:
    """Apply the manifests, and return the exit code."""
    async with (
        site.connect(where, name) as at,
        _locked(at, wanted) if name else contextlib.nullcontext() as held,
    ):
        record = site.record_in(held.secret if held else None)
        result = await _run(at, await planning.plan(at, wanted, record), record, held, limits, output)
    if not result.succeeded or result.summary["ready"]:
        return _conclude(result, output, tables.headline(result.summary))
    counts = result.summary["summary"]
    words = f"{text.count(counts['total'], 'object')} applied; health was not waited for"
    if leaving := counts.get("pruning"):
        words += f". A run that finds all healthy prunes {text.count(leaving, 'other')}"
    return _conclude(result, output, [(f"{result.summary['title']}: {words}", "")])


async def delete(
    where: options.Where, name: str, orphan: bool, with_hooks: bool, limits: Limits, output: Output
) -> int:
    """Remove a set's objects and then its inventory, and return the exit code."""
    async with site.connect(where, name) as at:
        if await at.read_secret() is None:
            raise at.no_such_set()
        async with _locked(at, None) as held:
            await at.refuse_if_taken_over()  # again: one that comes from now on waits for the lock
            record = site.record_in(held.secret)
            uid = held.secret["metadata"]["uid"]
            deadline = time.time() + limits.seconds
            for stage in await deleting.stages(
                at, record, uid, orphan=orphan, with_hooks=with_hooks, seconds=limits.seconds
            ):
                left = limits._replace(seconds=max(deadline - time.time(), 0))
                result = await _run(at, stage.planned, site.record_in(held.secret), held, left, output)
                if not result.succeeded and stage.name != "PostDelete":
                    break
                if not result.succeeded:
                    terminal.complain(
                        "warning", f"a post-delete hook has not succeeded: {result.summary['message']}"
                    )
            held.is_spent = result.succeeded
    if not result.succeeded and stage.name == "PreDelete":
        ways_out = "The objects stay. Run this again, or pass --no-hooks or --orphan"
        message = f"a pre-delete hook has not succeeded: {result.summary['message']}. {ways_out}"
        result.summary.update(stalled=True, reason=Reason.HOOK_FAILED.value, message=message)
    state = "is deleted" if result.succeeded else f"is not deleted: {result.summary['message']}"
    return _conclude(result, output, [(terminal.one_line(f"{result.summary['title']} {state}"), "")])


def to_the_end(command: Coroutine[Any, Any, int]) -> int:
    """Run a command. SIGTERM, as from a cancelled pipeline, ends it as tidily as Ctrl-C does."""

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
async def _locked(at: Site, wanted: Wanted | None) -> AsyncIterator[lock.Held]:
    held = lock.Held(at.cluster, at.key)
    try:
        await held.acquire()
    except ApiError as error:
        if error.code != 404 or wanted is None:
            raise
        await _create_home(at, wanted)
        await held.acquire()
    try:
        with held.kept():
            yield held
    finally:
        with contextlib.suppress(ApiError, lock.Lost):  # then the lock runs out by itself
            await held.release()


async def _create_home(at: Site, wanted: Wanted) -> None:
    """Create the namespace of the inventory, if the manifests have it, as an object of the set."""
    home = objects.ObjectId(*objects.NAMESPACE, "", at.key.namespace)
    bodies = (each.body for each in reading.read([], wanted.files.sources))
    if (body := next((each for each in bodies if objects.identify(each) == home), None)) is None:
        secret = inventory_secret.name_for(at.key)
        raise exits.Trouble(
            f"the namespace {home.name}, which is to hold the Secret {secret}, does not exist"
        )
    owner = names.owner_value(at.key)
    marks = {
        "labels": objects.labels(body) | {names.OWNER: owner},
        "annotations": objects.annotations(body) | {names.OWNER_NAME: str(at.key)},
    }
    bare = {
        "apiVersion": "v1",
        "kind": home.kind,
        "metadata": {"name": home.name} | marks | writes.ONLY_IF_ABSENT,
    }
    await at.cluster.own.apply(resources.NAMESPACES, bare, names.field_manager(owner))


async def _run(
    at: Site, planned: Planned, record: Record, held: lock.Held | None, limits: Limits, output: Output
) -> Result:
    shown = contextlib.nullcontext() if output.as_json else progress.display(full=output.full)
    async with at.environment(
        [*planned.plan.steps, *(entry.id for entry in record.stored.entries)]
    ) as environment:
        run = Run(at, environment, planned, record, held, limits)
        try:
            with shown as display:
                result = await run.until_over(display.update if display else lambda summary: None)
                if display:
                    display.update(result.summary, last=True)
            return result
        finally:
            if not await run.stop() and held:
                held.abandon()


def _conclude(result: Result, output: Output, headline: terminal.Line) -> int:
    """Print the last words. In a log, what has gone wrong is said once more, however long ago that was."""
    if output.as_json:
        terminal.emit(json.dumps(result.summary | {"succeeded": result.succeeded}, indent=2) + "\n")
    elif result.succeeded or terminal.is_live(sys.stdout):
        terminal.show([headline])
    else:
        terminal.show(
            [[], *tables.folded_table(tables.rows(result.summary), None, output.full), [], headline]
        )
    return 0 if result.succeeded else exits.NO
