"""`applygate wait`."""

import os
from typing import Annotated

import typer

from applygate.cli import options, subjects
from applygate.cli.wait import targets

Subject = Annotated[list[str] | None, typer.Argument(metavar="KIND/NAME", hidden=True)]


def wait(
    subject: Subject = None,
    timeout: options.Timeout = None,
    revision: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="Of sets and gates: the spec.revision to wait for. Default: the current release.",
        ),
    ] = None,
    full: options.Full = False,
    checks: Annotated[
        list[str] | None,
        typer.Option(
            "--for",
            metavar="CHECK",
            help="healthy (the default), create, delete, condition=TYPE[=STATUS], jsonpath={PATH}[=VALUE] or "
            "cel=EXPRESSION. Repeatable: all must hold at one time.",
        ),
    ] = None,
    fail_when: Annotated[
        list[str] | None, typer.Option(metavar="CHECK", help="Fail as soon as this is met. Repeatable.")
    ] = None,
    filenames: options.Filenames = None,
    kustomize: options.Kustomize = None,
    recursive: options.Recursive = None,
    selector: options.Selector = None,
    field_selector: Annotated[
        str | None, typer.Option(metavar="FIELDS", help="Such as spec.nodeName=a.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every object of the kind.")] = False,
    all_namespaces: Annotated[
        bool,
        typer.Option("--all-namespaces", "-A", help="With a selector or --all, look in every namespace."),
    ] = False,
    health_rules: options.HealthRules = None,
    logs: options.Logs = options.LOG_LINES,
    output: options.Output = options.Format.table,
    *,
    where: options.Where,
) -> None:
    """Wait for objects to be healthy or to meet checks; fail once they cannot.

    It names objects as kubectl does: deploy/web, jobs a b, pods -l app=web, or -f FILE. It needs no operator,
    and waits for a kind, an object or a field that is not there yet. For mset/NAME and gate/NAME with no
    check, it follows their release until it is Ready.

    Exit code: 0 met; 1 failed, or time is out; 2 trouble.
    """
    words = subject or []
    seconds = options.seconds(timeout)
    # An empty value, as from an unset variable, would be waited for in vain or would select everything.
    for flag, value in (("--revision", revision), ("--field-selector", field_selector)):
        if value is not None and not value.strip():
            raise typer.BadParameter("it is empty", param_hint=flag)
    selectors = targets.Selectors(selector, field_selector, everything, all_namespaces)
    # `kubectl wait` reads subfolders by default, unlike `kubectl apply`.
    paths = options.Paths(filenames, words, kustomize, kustomize is None if recursive is None else recursive)
    has_files = bool(filenames) or kustomize is not None
    if has_files:
        _check_beside_files(words, selectors)
    found = [] if has_files else targets.from_words(words, selectors)
    ours = [
        subjects.Named(kind, each.name)
        for each in found
        if each.name and (kind := subjects.our_kind(each.kind))
    ]
    follows_releases = bool(ours) and len(ours) == len(found) and not (checks or fail_when or health_rules)
    if revision is not None and not follows_releases:
        raise typer.BadParameter(
            "it is only for mset/NAME and gate/NAME, with no check", param_hint="--revision"
        )

    import asyncio

    as_json = output == options.Format.json
    if follows_releases:
        from applygate.cli.wait import ready

        named = list(dict.fromkeys(ours))
        raise typer.Exit(asyncio.run(ready.wait(where, named, seconds, revision, full, as_json, logs)))

    from applygate.cli import files
    from applygate.cli.wait import checking, looking

    asked = checking.checks(checks or [], fail_when or [])
    found, secrets = checking.targets_in_files(paths) if has_files else (found, None)
    wanted = looking.WaitSpec(found, selectors, asked, fail_when or [], secrets)
    rules = files.health_rules(health_rules)
    raise typer.Exit(asyncio.run(checking.wait(where, wanted, seconds, rules, as_json, full, logs)))


def _check_beside_files(words: list[str], selectors: targets.Selectors) -> None:
    """Reject the flags that cannot go with `-f`. Arguments that are paths are the rest of `-f *.yaml`."""
    if selectors.labels or selectors.fields:
        raise typer.BadParameter("it cannot be used with a selector", param_hint="--filename")
    if word := next((each for each in words if not os.path.exists(each)), None):
        raise typer.BadParameter(
            f"{word!r} is no file, and KIND/NAME cannot be used with it", param_hint="--filename"
        )
