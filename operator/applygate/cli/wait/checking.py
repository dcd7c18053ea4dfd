"""`wait` for any objects: reads them until all checks hold at one time, a check fails, or
the timeout passes.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Sequence

from applygate.checks import expression
from applygate.checks.health import overrides
from applygate.cli import exits, files, options, terminal
from applygate.cli.exits import Trouble
from applygate.cli.output import logs, progress
from applygate.cli.wait import results
from applygate.cli.wait.looking import Look, Looker, WaitSpec
from applygate.cli.wait.targets import Target
from applygate.kube.errors import ApiError
from applygate.model import objects
from applygate.model.masking import Secrets
from applygate.model.reasons import Reason
from applygate.plan import other_tools
from applygate.probes import tools
from applygate.render import reading
from applygate.workers import pool

_RETRY_SECONDS = 1.0
# A starting server may reject anything until it has loaded RBAC.
_REFUSAL_SECONDS = 5.0
# The pause between two looks, so that busy objects do not cost a list for each event.
_PAUSE_SECONDS = 0.05
_FIRST_ATTEMPTS = 5
_TROUBLE = (Reason.INVALID_CHECK, Reason.FORBIDDEN)


def checks(wanted: Sequence[str], fail_when: Sequence[str]) -> list[str]:
    """Return the checks for these `--for` flags. Raises Trouble if a check is malformed."""
    parsed = {text: _parse("--for", text) for text in wanted or ["healthy"]}
    for text in fail_when:
        _parse("--fail-when", text)
    if len({isinstance(each, expression.Delete) for each in parsed.values()}) > 1:
        raise exits.Trouble("--for=delete cannot hold at one time with another --for; wait for each in turn")
    # Any other check implies `create`, and unlike `create` is also met by a Job that is removed as it ends.
    return [text for text, each in parsed.items() if not isinstance(each, expression.Create)] or ["create"]


def _parse(flag: str, text: str) -> expression.Check:
    try:
        return expression.parse(text)
    except expression.InvalidCheck as error:
        raise exits.Trouble(f"{flag}: {error}") from None


async def wait(
    where: options.Where,
    wanted: WaitSpec,
    seconds: float | None,
    health_rules: tuple[overrides.HealthRule, ...] = (),
    as_json: bool = False,
    full: bool = False,
    log_lines: int = 0,
) -> int:
    """Show progress until the wait has ended, and then the result. Returns the exit code."""
    deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
    woken = asyncio.Event()
    cel = pool.Pool(1, tools.CEL_MEMORY)
    async with contextlib.AsyncExitStack() as stack:
        cluster = await stack.enter_async_context(where.connect(seconds))
        stack.push_async_callback(cel.close)
        namespace = await where.namespace_in(cluster)
        looker = Looker(
            tools.ProbeTools(cluster, cel, health_rules=health_rules), wanted, namespace, woken.set
        )
        stack.callback(looker.close)
        printer = await stack.enter_async_context(logs.printer(cluster, log_lines, wanted.secrets))
        look = await _first_look(looker)
        results.print_logs(printer, look.findings)
        if seconds != 0 and not (look.is_met or look.failures):
            with progress.row_display(full, live=not as_json) as show:

                def show_look(latest: Look) -> None:
                    show(results.rows(latest.findings, namespace))
                    results.print_logs(printer, latest.findings)

                look = await _follow(looker, look, woken, deadline, show_look)
    return _conclude(look, seconds, as_json, full)


async def _first_look(looker: Looker) -> Look:
    """Look once, however short the timeout. Only a server error or a race between reads is retried."""
    for _ in range(_FIRST_ATTEMPTS - 1):
        try:
            if not (look := await looker.look()).is_unconfirmed:
                return look
        except ApiError as error:
            if error.code < 500:
                raise
        await asyncio.sleep(_PAUSE_SECONDS)
    return await looker.look()


async def _follow(
    looker: Looker, look: Look, woken: asyncio.Event, deadline: float | None, show: Callable[[Look], None]
) -> Look:
    """Look again at each change, through any outage.

    Returns the look that ends the wait, or the last look.
    """
    again_at = look.again_at
    in_outage = False
    refused_at = math.inf
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout_at(deadline):
            show(look)
            while True:
                await asyncio.sleep(_PAUSE_SECONDS)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), again_at - time.time())
                woken.clear()
                try:
                    latest = await looker.look()
                except ApiError as error:
                    refused_at = min(refused_at, time.time()) if error.code in (401, 403) else math.inf
                    if time.time() > refused_at + _REFUSAL_SECONDS:
                        raise
                    if not in_outage:
                        terminal.complain("warning", f"{error}; trying again")
                    again_at = time.time() + _RETRY_SECONDS
                    in_outage = True
                    continue
                look = latest
                again_at = latest.again_at
                in_outage = False
                show(look)
                refused = {each.reason for each in look.failures} == {Reason.FORBIDDEN}
                refused_at = min(refused_at, time.time()) if refused else math.inf
                if (
                    look.is_met
                    or (look.failures and not refused)
                    or time.time() > refused_at + _REFUSAL_SECONDS
                ):
                    return look
    with contextlib.suppress(ApiError):
        return await looker.last_look()
    return look


def _conclude(look: Look, seconds: float | None, as_json: bool, full: bool) -> int:
    found = look.findings
    if as_json:
        results.emit("Met" if look.is_met else "Failed" if look.failures else "TimedOut", found)
    if look.is_met:
        results.complain("warning", [each for each in found if each.message], "", full)
        if not as_json:
            results.show_met(found)
        return 0
    if look.failures:
        results.complain("error", look.failures, "", full)
        return exits.TROUBLE if any(each.reason in _TROUBLE for each in look.failures) else exits.NO
    timed_out = f"timed out after {seconds:g}s: "
    results.complain("error", [each for each in found if each.state != "Met"], timed_out, full)
    if look.is_unconfirmed:
        terminal.complain(
            "error", f"{timed_out}each check was met, but they were not seen to hold at one time"
        )
    return exits.NO


def targets_in_files(paths: options.Paths) -> tuple[list[Target], Secrets]:
    """Return a target for each distinct object of the files, and their secrets.

    Raises Trouble if there is none.
    """
    sources = files.read(paths).sources
    bodies = [each.body for each in reading.read([], sources) if not other_tools.why_left_out(each.body)]
    if not bodies:
        raise Trouble(f"there is no object in {', '.join(each.name for each in sources)}")
    defined = {
        objects.defined_kind(body) for body in bodies if objects.identify(body).group_kind == objects.CRD
    }
    found = (
        Target(id_.kind, id_.name, id_.namespace or None, body["apiVersion"], id_.group_kind in defined)
        for body, id_ in zip(bodies, map(objects.identify, bodies), strict=True)
    )
    return list(dict.fromkeys(found)), Secrets.among(lambda: bodies)
