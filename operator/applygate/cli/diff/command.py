"""`applygate diff`."""

from typing import Annotated

import typer

from applygate.cli import exits, options, terminal
from applygate.model.reasons import Reason


def diff(
    filenames: options.SetFiles,
    fail_on_refusal: Annotated[
        bool, typer.Option("--fail-on-refusal", help="Exit with 2, not 1, if anything would be refused.")
    ] = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show what a set would change, and what would be refused.

    It makes only dry runs, and masks Secrets. Exit code: 0 same, 1 differs, 2 trouble.
    """
    import asyncio

    from applygate.cli import setfiles
    from applygate.cli.diff import compare, report

    where = options.Where(kubeconfig, context, namespace)
    compared = asyncio.run(compare.compare(setfiles.read(filenames), where))
    for key, found in compared.items():
        for finding in found:
            for warning in finding.preview.warnings:
                terminal.complain("warning", f"{finding.id}: {warning}")
        terminal.show(report.report(key, found, terminal.width()))

    findings = [finding for found in compared.values() for finding in found]
    reasons = {each.preview.refused.reason for each in findings if each.is_refused and each.preview.refused}
    if Reason.UNAVAILABLE in reasons:
        raise exits.Trouble("the comparison is not whole: the server could not answer for every object")
    if reasons and fail_on_refusal:
        raise typer.Exit(exits.TROUBLE)
    raise typer.Exit(exits.NO if any(each.differs for each in findings) else 0)
