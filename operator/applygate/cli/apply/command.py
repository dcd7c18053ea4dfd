"""`applygate apply` and `applygate delete`."""

import math
from enum import StrEnum
from typing import Annotated

import typer

from applygate.cli import exits, options
from applygate.cli.options import DryRun, Format

_Timeout = Annotated[str, typer.Option(metavar="DURATION", help="For the whole run, such as 90s or 5m.")]


def apply(
    paths: options.Paths,
    set_name: options.SetName = None,
    revision: options.SetRevision = None,
    change_cause: options.ChangeCause = None,
    timeout: _Timeout = "10m",
    wait: Annotated[bool, typer.Option(help="Wait for the health of the last wave too.")] = True,
    prune: options.Prune = None,
    dry_run: options.DryRunFlag = DryRun.none,
    max_prune: options.MaxPrune = None,
    adopt: options.Adopt = False,
    health_rules: options.HealthRules = None,
    logs: options.Logs = options.LOG_LINES,
    output: options.Output = Format.table,
    full: options.Full = False,
    *,
    writing: options.Writing,
    where: options.Where,
) -> None:
    """Apply plain manifests as a set would, and wait until they are healthy.

    It needs no operator, and acts with your own rights. With --set it also marks the objects, and prunes
    those that have left the files.

    Exit code: 0 Ready; 1 an object failed, or time is out; 2 trouble.
    """
    seconds = _seconds(timeout)
    options.check_set_flags(
        set_name, paths, revision, prune=prune, max_prune=max_prune, change_cause=change_cause
    )
    writes = writing.options(has_set=bool(set_name))

    from applygate.cli import files
    from applygate.cli.apply import applying, planning, run

    read = files.read(paths, planning.name_seed(set_name, revision))
    rules = files.health_rules(health_rules)
    wanted = planning.ApplyOptions(
        read, revision, adopt, prune is not False, max_prune, rules, change_cause, writes
    )
    if dry_run != DryRun.none:
        from applygate.cli.apply import dry_run as dry_runs

        check = dry_runs.on_server if dry_run == DryRun.server else dry_runs.on_client
        raise typer.Exit(applying.to_the_end(check(where, set_name, wanted, seconds, output == Format.json)))
    limits = run.Limits(timeout, seconds, wait)
    shown = applying.Output(output == Format.json, full, logs)
    raise typer.Exit(applying.to_the_end(applying.apply(where, set_name, wanted, limits, shown)))


class Cascade(StrEnum):
    """The values of --cascade."""

    background = "background"
    foreground = "foreground"
    orphan = "orphan"

    @classmethod
    def of(cls, value: str) -> "Cascade":
        """Read a value, or one of the two that kubectl has deprecated."""
        return cls({"true": "background", "false": "orphan"}.get(value, value))


def delete(
    paths: options.Paths,
    ignore_not_found: Annotated[
        bool, typer.Option("--ignore-not-found", help="An object or set that is missing is no error.")
    ] = False,
    wait: Annotated[bool, typer.Option(help="Wait until each object is gone.")] = True,
    cascade: Annotated[
        Cascade | None,
        typer.Option(parser=Cascade.of, metavar="background|foreground|orphan", help="For dependents."),
    ] = None,
    grace_period: Annotated[int, typer.Option(metavar="SECONDS", help="-1 is each object's own.")] = -1,
    now: Annotated[bool, typer.Option("--now", help="A grace period of 1 s.")] = False,
    force: Annotated[bool, typer.Option("--force", help="No grace period. Overrules no refusal.")] = False,
    dry_run: options.DryRunFlag = DryRun.none,
    set_name: options.SetName = None,
    orphan: Annotated[bool, typer.Option("--orphan", help="Keep the objects, and only forget them.")] = False,
    hooks: Annotated[bool, typer.Option(help="Run the set's pre-delete and post-delete hooks.")] = True,
    timeout: _Timeout = "10m",
    output: options.Output = Format.table,
    full: options.Full = False,
    *,
    where: options.Where,
) -> None:
    """Delete the objects of files, or what `apply --set` has applied.

    With -f or -k, it refuses an object that a set owns or that has a mark to keep it, and a Namespace or CRD
    that holds one. With --set, it does what deleting a set does.

    Exit code: 0 all is gone, or kept by the set; 1 an object is missing, refused or cannot be removed, a hook
    failed, or time is out; 2 trouble.
    """
    seconds = _seconds(timeout)
    if set_name is None and not paths.filenames and paths.kustomize is None:
        raise exits.Trouble("use -f PATH, -k DIR or --set NAME. For kinds and names, use `kubectl delete`")

    from applygate.cli.apply import applying, run

    if set_name is None:
        from applygate.cli import files
        from applygate.cli.apply import deleting
        from applygate.render import reading

        options.refuse("it needs --set", orphan=orphan, no_hooks=not hooks)
        propagation = (cascade or Cascade.background).title()
        grace = _grace_seconds(grace_period, now, force)
        manifests = reading.read([], files.read(paths).sources)
        if not manifests and not paths.selector:
            raise exits.Trouble("there is no object in the files")
        limit = seconds or math.inf  # as in kubectl, 0 is no limit
        wanted = deleting.Wanted(
            propagation, grace, ignore_not_found, wait, dry_run, limit, output == Format.json
        )
        raise typer.Exit(applying.to_the_end(deleting.delete(where, manifests, wanted)))

    options.refuse("it cannot be used with files or -l", set=any(vars(paths).values()))
    options.refuse(
        "it is for -f and -k. --set has --orphan and --timeout, and `status --set` lists the objects",
        dry_run=dry_run != DryRun.none,
        no_wait=not wait,
        cascade=cascade,
        grace_period=grace_period >= 0,
        now=now,
        force=force,
    )
    limits = run.Limits(timeout, seconds)
    shown = applying.Output(output == Format.json, full)
    deletion = applying.delete(where, set_name, orphan, hooks, ignore_not_found, limits, shown)
    raise typer.Exit(applying.to_the_end(deletion))


def _grace_seconds(grace_period: int, now: bool, force: bool) -> int | None:
    """Return the grace period that the flags amount to. As in kubectl, only --force allows 0."""
    options.refuse("it cannot be used with --grace-period", now=now and grace_period >= 0)
    if now or grace_period >= 0:
        return 1 if now else max(grace_period, 0 if force else 1)
    return 0 if force else None


def _seconds(timeout: str) -> float:
    seconds = options.seconds(timeout)
    return math.inf if seconds is None else seconds
