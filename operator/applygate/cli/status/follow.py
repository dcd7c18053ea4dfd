"""What `status` and `wait` do with the versions of a resource."""

import asyncio
import contextlib
import json
import sys

from applygate.cli import exits, options, terminal
from applygate.cli.status import progress, summary, tables
from applygate.cli.status import versions as following


async def status(where: options.Where, kind: str, name: str, watch: bool, as_json: bool) -> None:
    """Print the resource's summary, and with `watch`, each change to it until it is deleted."""
    async with contextlib.aclosing(following.versions(where, kind, name)) as versions:
        now = summary.summarize(await anext(versions))
        if as_json:
            terminal.emit(json.dumps(now, indent=None if watch else 2) + "\n")
        elif not watch:
            terminal.show(tables.page(now, terminal.width()))
        if not watch:
            return
        with contextlib.nullcontext() if as_json else progress.display() as display:
            if display:
                display.update(now)
            async for body in versions:
                before, now = now, summary.summarize(body)
                if display:
                    display.update(now)
                elif now != before:
                    terminal.emit(json.dumps(now) + "\n")
    terminal.complain("warning", f"{kind} {now['namespace']}/{name} was deleted")


async def wait(where: options.Where, kind: str, name: str, seconds: float | None) -> int:
    """Show progress until the resource is Ready, Stalled or deleted, or `seconds` have passed.

    Returns the exit code, which is 0 only for Ready.
    """
    deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
    timed_out = deleted = False
    async with contextlib.aclosing(following.versions(where, kind, name)) as versions:
        now = summary.summarize(await anext(versions))
        with progress.display() as display:
            try:
                async with asyncio.timeout_at(deadline):
                    while not now["ready"] and not now["stalled"]:
                        display.update(now)
                        now = summary.summarize(await anext(versions))
            except TimeoutError:
                timed_out = True
            except StopAsyncIteration:
                deleted = True
            display.update(now, last=True)
    if now["ready"]:
        terminal.show([tables.headline(now)])
        return 0
    if deleted:
        terminal.complain("error", f"{kind} {now['namespace']}/{name} was deleted before it was Ready")
    else:
        problem = f"timed out after {seconds:g}s: " if timed_out else ""
        terminal.show([[("error: ", "red"), (problem, ""), *tables.headline(now)]], sys.stderr)
    return exits.NO
