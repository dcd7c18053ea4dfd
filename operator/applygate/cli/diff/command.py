"""`applygate diff`."""

from enum import StrEnum
from typing import Annotated

import typer

from applygate.cli import exits, options, terminal


class DiffFormat(StrEnum):
    """The values of `diff --output`."""

    table = "table"
    json = "json"
    markdown = "markdown"


def diff(
    paths: options.Paths,
    fail_on_refusal: Annotated[
        bool, typer.Option("--fail-on-refusal", help="Exit with 2, not 1, if anything would be refused.")
    ] = False,
    summary: Annotated[
        bool, typer.Option("--summary", help="Name each object and each refusal, without the lines.")
    ] = False,
    output: Annotated[
        DiffFormat, typer.Option("--output", "-o", help="markdown is for a comment on a pull request.")
    ] = DiffFormat.table,
    set_name: options.SetName = None,
    revision: options.SetRevision = None,
    prune: options.Prune = None,
    max_prune: options.MaxPrune = None,
    adopt: options.Adopt = False,
    *,
    writing: options.Writing,
    where: options.Where,
) -> None:
    """Show what would change, and what would be refused.

    Files with a ManifestSet are compared as the operator would apply them, and others as `applygate apply`
    would. It makes only dry runs, and masks Secrets. Exit code: 0 same, 1 differs, 2 trouble.
    """
    options.check_set_flags(set_name, paths, revision, prune=prune)

    import asyncio

    from applygate.cli import files, setfiles
    from applygate.cli.apply import planning
    from applygate.cli.diff import compare, markdown, report
    from applygate.model import text
    from applygate.model.results import present
    from applygate.render import reading

    read = files.read(paths, planning.name_seed(set_name, revision))
    if set_name is None and setfiles.has_set(manifests := reading.read([], read.sources)):
        writing.options(has_set=True)
        options.refuse("set spec.prune in the ManifestSet", no_prune=prune is False)
        # The flags act as they would on `pack`.
        overrides = {"max_prune": max_prune, "adopt": adopt or None}
        compared = asyncio.run(compare.of_sets(manifests, where, present(overrides)))
    else:
        options.check_set_flags(set_name, paths, revision, max_prune=max_prune)
        writes = writing.options(has_set=bool(set_name))
        wanted = planning.ApplyOptions(read, revision, adopt, prune is not False, max_prune, writes=writes)
        compared = asyncio.run(compare.of_manifests(where, set_name, wanted))
    changes = [change for found in compared.values() for change in found]
    report.warn(changes)
    sets = [report.of_set(key, found, summary) for key, found in compared.items()]
    if output == DiffFormat.json:
        terminal.emit_json(report.to_json(sets))
    elif output == DiffFormat.markdown:
        terminal.emit(markdown.write(sets))
    else:
        for each in sets:
            terminal.show(report.table(each, terminal.width(), summary))

    if unread := [str(each.id) for each in changes if each.preview.is_unread]:
        raise exits.Trouble(f"the comparison is not whole: could not compare {text.some(unread, 3, ', ')}")
    if fail_on_refusal and any(each.is_refused for each in changes):
        raise typer.Exit(exits.TROUBLE)
    raise typer.Exit(exits.NO if any(each.differs for each in changes) else 0)
