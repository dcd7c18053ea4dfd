"""`applygate apply` and `applygate delete`."""

import math
from typing import Annotated

import typer

from applygate.cli import options
from applygate.cli.options import Format

_Timeout = Annotated[str, typer.Option(metavar="DURATION", help="For the whole run, such as 90s or 5m.")]


def apply(
    filenames: options.Paths,
    more: options.MorePaths = None,
    recursive: options.Recursive = None,
    set_name: options.SetName = None,
    revision: options.SetRevision = None,
    change_cause: options.ChangeCause = None,
    timeout: _Timeout = "10m",
    wait: Annotated[bool, typer.Option(help="Wait for the health of the last wave too.")] = True,
    prune: options.Prune = True,
    max_prune: options.MaxPrune = None,
    adopt: options.Adopt = False,
    health_rules: options.HealthRules = None,
    logs: options.Logs = options.LOG_LINES,
    output: options.Output = Format.table,
    full: options.Full = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Apply plain manifests as a set would, and wait until they are healthy.

    It needs no operator, and acts with your own rights. With --set it also marks the objects, and prunes
    those that have left the files.

    Exit code: 0 Ready; 1 an object failed, or time is out; 2 trouble.
    """
    seconds = _seconds(timeout)
    options.check_needs_set(set_name, revision, max_prune)
    if change_cause and not set_name:
        raise typer.BadParameter("it needs --set", param_hint="--change-cause")

    from applygate.cli import files
    from applygate.cli.apply import applying, planning, run

    read = files.read([*filenames, *(more or ())], recursive)
    rules = files.health_rules(health_rules)
    wanted = planning.ApplyOptions(read, revision, adopt, prune, max_prune, rules, change_cause)
    where = options.Where(kubeconfig, context, namespace)
    limits = run.Limits(timeout, seconds, wait)
    shown = applying.Output(output == Format.json, full, logs)
    raise typer.Exit(applying.to_the_end(applying.apply(where, set_name, wanted, limits, shown)))


def delete(
    set_name: Annotated[
        str, typer.Option("--set", metavar="NAME", callback=options.check_set_name, help="As given to apply.")
    ],
    orphan: Annotated[bool, typer.Option("--orphan", help="Keep the objects, and only forget them.")] = False,
    hooks: Annotated[bool, typer.Option(help="Run the set's pre-delete and post-delete hooks.")] = True,
    timeout: _Timeout = "10m",
    output: options.Output = Format.table,
    full: options.Full = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Delete what `apply --set` has applied, as deleting a set does.

    Exit code: 0 all is gone or kept; 1 a hook failed, an object cannot be removed, or time is out; 2 trouble.
    """
    seconds = _seconds(timeout)

    from applygate.cli.apply import applying, run

    where = options.Where(kubeconfig, context, namespace)
    limits = run.Limits(timeout, seconds)
    shown = applying.Output(output == Format.json, full)
    raise typer.Exit(applying.to_the_end(applying.delete(where, set_name, orphan, hooks, limits, shown)))


def _seconds(timeout: str) -> float:
    seconds = options.seconds(timeout)
    return math.inf if seconds is None else seconds
