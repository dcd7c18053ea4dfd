"""`applygate health`."""

import typer

from applygate.cli import exits, options


def health(
    filenames: options.Paths,
    more: options.MorePaths = None,
    recursive: options.Recursive = None,
    health_rules: options.HealthRules = None,
    output: options.Output = options.Format.table,
) -> None:
    """Judge the health of objects in files, with no cluster.

    Try `kubectl get all -o yaml | applygate health -f -`. Exits with 0 if all are Current, and else 1.
    """
    import json
    import time

    from applygate.cli import files, judging, terminal
    from applygate.render import reading

    rules = files.health_rules(health_rules)
    sources = files.read([*filenames, *(more or ())], recursive).sources
    found = [judging.judge(each.body, rules, time.time()) for each in reading.read([], sources)]
    if not found:
        raise exits.Trouble(f"there is no object in {', '.join(each.name for each in sources)}")
    if output == options.Format.json:
        terminal.emit(json.dumps([each.as_json() for each in found], indent=2) + "\n")
    else:
        terminal.show(judging.table(found))
    if any(each.health.state != "Current" for each in found):
        raise typer.Exit(exits.NO)
