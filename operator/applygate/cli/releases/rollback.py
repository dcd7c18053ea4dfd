"""Runs `rollback`: sends the request, and waits until the earlier release is applied and healthy."""

import asyncio
import contextlib
import dataclasses
from typing import NamedTuple

from applygate.cli import exits, options, terminal
from applygate.cli.output import logs, progress, report
from applygate.cli.releases import history, preview, request
from applygate.cli.releases.request import RollbackRequest
from applygate.cli.status import resource
from applygate.model import conditions, names, objects
from applygate.model.objects import Json, dig
from applygate.plan.releases import History
from applygate.sets import causes


class Ending(NamedTuple):
    """The exit code and the last message of the command."""

    code: int
    message: str


async def show_preview(where: options.Where, name: str, to: str | None, seconds: float | None) -> None:
    """Print what a rollback would change and leave."""
    deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
    async with where.connect() as cluster:
        first = await resource.first(cluster, where, names.SET_KIND, name)
        body, target = await request.find_target(cluster, first, to, deadline)
    found = preview.of(body["status"], target)
    terminal.say(f"{causes.ResourceRef.of(body)} would go back to {target.title}")
    history.show_changes(found.changed)
    for subject in found.left:
        terminal.say(f"{subject} is left as it is: a rollback never changes a Job, a hook, a gate or a CRD")
    for subject in found.orphaned:
        terminal.say(f"{subject} is orphaned, and not deleted")
    for gap in found.gaps:
        terminal.complain("warning", gap)
    if not (found.changed or found.orphaned or found.gaps):
        terminal.say("No object would change.")


async def roll_back(
    where: options.Where,
    name: str,
    to: str | None,
    cause: str | None,
    seconds: float | None,
    full: bool,
    log_lines: int,
) -> int:
    """Roll the set back, show the progress, and return the exit code."""
    deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
    async with (
        where.connect(seconds) as cluster,
        logs.printer(cluster, log_lines) as printer,
    ):
        first = await resource.first(cluster, where, names.SET_KIND, name)
        asked = await request.ask(cluster, *await request.find_target(cluster, first, to, deadline), cause)
        node = causes.ResourceRef.of(first)
        target = asked.target.title
        body = asked.body
        if asked.is_forward:
            terminal.say(f"Asking {node} to run {target}, which is its spec's own")
        else:
            terminal.say(f"Rolling {node} back to {target}, in place of {asked.head.title}")
        with (
            contextlib.closing(resource.ResourceWatch(cluster, body)) as later,
            progress.display(full=full) as display,
        ):
            try:
                async with asyncio.timeout_at(deadline):
                    while (ending := judge(asked, body)) is None:
                        if _is_handled(asked, body):
                            display.update(_report(body))
                            printer.see_report(_report(body))
                        if (version := await later.next_version()) is None:
                            ending = Ending(exits.NO, "it was deleted")
                            break
                        body = version
            except TimeoutError:
                body = await later.read_again() or body
                now = _report(body)
                state = f"the request stands, and is at {now.reason}: {now.message}"
                ending = judge(asked, body) or Ending(exits.NO, f"timed out after {seconds:g}s; {state}")
            if dig(body, "status", "rolledBackTo") == asked.target.number or not ending.code:
                display.update(_report(body), last=True)
                printer.see_report(_report(body))
    is_ours = dig(body, "status", "rolledBackTo") == asked.target.number
    if is_ours and (effects := dig(body, "status", "rollback", "effects")):
        terminal.complain("warning", effects)
    if ending.code:
        terminal.complain("error", f"{node}: {ending.message}")
    else:
        terminal.say(terminal.one_line(f"{node} {ending.message}"))
    return ending.code


def judge(asked: RollbackRequest, body: Json) -> Ending | None:
    """Return how the request has ended in this version of the set, or None if the request is still in
    progress.
    """
    status = body["status"]
    target = asked.target.title
    ours = objects.annotations(body).get(names.ROLLBACK_TO) == asked.value
    if not _is_handled(asked, body):
        if ours:
            return None
        # Someone else's request for the same release is as good as ours.
        if status.get("rolledBackTo") != asked.target.number:
            return Ending(exits.NO, f"someone else has replaced or removed the request for {target}")
    elif "rollbackError" in status:
        return Ending(exits.TROUBLE, f"the operator refuses: {status['rollbackError']}")
    head = History.of(status).latest
    state = causes.state_of(body)
    if asked.is_forward and head.number == asked.head.number:
        if state.phase == "Stalled":
            return Ending(exits.NO, f"{target} is Stalled ({state.reason}): {state.message}")
        ready = conditions.find(status, "Ready")
        return (
            Ending(0, f"runs {target}, and is Ready: {ready['message']}") if state.phase == "Ready" else None
        )
    if status.get("rolledBackTo") != asked.target.number:
        by = head.title if head.number != asked.head.number else "a later change or request"
        return Ending(exits.NO, f"the rollback to {target} was ended by {by}")
    rollback = status["rollback"]
    if rollback["state"] == "Failed":
        return Ending(
            exits.NO, f"the rollback to {target} failed ({rollback['reason']}): {rollback['message']}"
        )
    if rollback["state"] == "Succeeded":
        return Ending(
            0, f"is rolled back to {target} until a release has other objects: {rollback['message']}"
        )
    return None


def _is_handled(asked: RollbackRequest, body: Json) -> bool:
    return bool(body["status"].get("lastHandledRollback") == asked.value)


def _report(body: Json) -> report.Report:
    """Report on the set, with the rollback's own progress in place of `RolledBack`."""
    found = report.of_resource(body)
    if found.stalled and (rollback := found.fields.get("rollback")):
        return dataclasses.replace(
            found, stalled=False, reason=rollback["reason"], message=rollback["message"]
        )
    return found
