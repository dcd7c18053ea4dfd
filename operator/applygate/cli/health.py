"""`applygate health`."""

import typer

from applygate.cli import exits, options


def health(
    paths: options.Paths,
    health_rules: options.HealthRules = None,
    output: options.Output = options.Format.table,
) -> None:
    """Judge the health of objects in files, with no cluster.

    Try `kubectl get all -o yaml | applygate health -f -`. Exits with 0 if all are Current, and else 1.
    """
    import time

    from applygate.checks.evaluate import CheckContext
    from applygate.checks.health import StatusSigns
    from applygate.cli import files, terminal
    from applygate.cli.output import table
    from applygate.model import objects, text
    from applygate.probes import health
    from applygate.render import reading

    rules = files.health_rules(health_rules)
    sources = files.read(paths).sources
    # Without the CRDs, every kind is assumed to get a status.
    context = CheckContext(time.time(), signs=StatusSigns(printed=True))
    found = []
    for manifest in reading.read([], sources):
        id_ = objects.identify(manifest.body)
        result = health.judge(health.HEALTHY, None, manifest.body, context, rules).health
        message = result.message or ("" if result.judged else text.NOT_JUDGED)
        found.append(
            {"apiVersion": manifest.body["apiVersion"], "kind": id_.kind, "namespace": id_.namespace}
            | {"name": id_.name, "state": result.state, "message": message, "rule": result.rule}
        )
    if not found:
        raise exits.Trouble(f"there is no object in {', '.join(each.name for each in sources)}")

    if output == options.Format.json:
        terminal.emit_json(found)
    else:
        with_namespace = len({each["namespace"] for each in found} - {""}) > 1
        rows = []
        for each in found:
            names = {"NAMESPACE": each["namespace"] or "-"} if with_namespace else {}
            names["OBJECT"] = f"{each['kind']}/{each['name']}"
            states: dict[str, terminal.Part] = {"HEALTH": table.state_cell(each["state"])}
            states["RULE"] = each["rule"], ""
            rows.append(table.Row(None, names, states, terminal.one_line(each["message"])))
        terminal.show(table.lines(rows, terminal.width()))
    if any(each["state"] != "Current" for each in found):
        raise typer.Exit(exits.NO)
